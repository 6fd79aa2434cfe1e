//! What our code inside the gateway adds to a plugin's hook.

use crate::figures::time;
use crate::support::*;

/// Times, in the gateway, the function that Hermes calls and the plugin's own function, taking
/// turns.
const MEASURES: &str = "import json, statistics, timeit\nfrom hermes_cli.plugins import get_plugin_manager\n\
    def hook(**_): pass\nctx.register_hook('on_session_start', hook)\n\
    counted = get_plugin_manager()._hooks['on_session_start'][-1]\nassert counted is not hook\n\
    def each(function): return timeit.timeit(lambda: function(session_id='s', model='m', platform='p'), number=10_000) * 100\n\
    samples = [(each(counted), each(hook)) for _ in range(21)]\n\
    (HOME / 'microseconds.json').write_text(json.dumps([statistics.median(it) for it in zip(*samples)]))";

pub fn hook(lab: &mut Lab) {
    time(&mut lab.hermesctl(&["install", &notes("1.0", MEASURES).save(lab)]));
    let [counted, bare]: [f64; 2] =
        serde_json::from_value(lab.read_json("microseconds.json")).unwrap();
    println!(
        "  a counted call takes {counted:.2} µs and a bare one {bare:.2} µs: {:.2} µs are added",
        counted - bare
    );
}
