//! `run`: becomes the supervisor.

use anyhow::Result;

use super::apply::apply_file;
use crate::lifecycle::Supervision;
use crate::lifecycle::elsewhere::ensure_not_elsewhere;
use crate::os::signals;
use crate::profile::{ApplyRequest, Context, Mode, Profile, ToRemember};
use crate::state::RunsUnder;

/// Returns when the supervisor ends. With `echoes`, the logs also go to standard output.
pub fn become_supervisor(context: &Context, runs_under: RunsUnder, echoes: bool) -> Result<()> {
    let profile = &context.profile;
    if runs_under == RunsUnder::Foreground {
        ensure_not_elsewhere(profile)?;
        if profile.host().is_err() && profile.installs_hermes() {
            apply_file(
                context,
                ApplyRequest {
                    mode: Mode::Stage,
                    ..ApplyRequest::new("run")
                },
            )?;
        }
        ToRemember {
            host: Some(&profile.host()?),
            variables: true,
            ..ToRemember::default()
        }
        .save(profile)?;
        if let Some(server) = profile.server.as_deref() {
            Supervision::new(context).share_choices()?;
            context.report.say(&format!(
                "The gateway of the profile {} serves this one, so this becomes its supervisor",
                server.home.profile
            ));
            return become_supervisor(
                &Context::new(server.clone(), context.report),
                runs_under,
                echoes,
            );
        }
        let mut again = profile.home.own_command(&profile.env, "run");
        signals::serve_as_init_if_first(again.args((!echoes).then_some("--quiet")))?;
    } else {
        signals::leave_terminal();
        let _ = std::env::set_current_dir(&profile.env.user_home);
    }
    crate::supervisor::run(context, runs_under, echoes)
}

/// Starts a supervisor and leaves it. Once this process has ended, that one is nobody's child.
pub fn detach_supervisor(profile: &Profile) -> Result<()> {
    let mut command = profile.home.own_command(&profile.env, "run");
    signals::spawn_detached(command.arg("--detached"))?;
    Ok(())
}
