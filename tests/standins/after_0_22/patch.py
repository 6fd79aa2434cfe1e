"""Gives a copy of Hermes 0.22 what later versions have, as read from their source.

    patch.py HOME HONOURS

HONOURS is what holds its clients back: `lock`, `marker` or `nothing`. Run it with that Hermes's Python.
"""

import shutil
import sys
import sysconfig
from pathlib import Path

HERE = Path(__file__).parent
PACKAGES = Path(sysconfig.get_path("purelib"))
home, honours = Path(sys.argv[1]), sys.argv[2]


def rewrite(name, change):
    """The old file may be a hard link into uv's cache, so it is replaced."""
    path = PACKAGES / name
    text = change(path.read_text())
    path.unlink()
    path.write_text(text)


lock_name = 'LAUNCH_LOCK_NAME = "gateway-launch.lock"\n' if honours == "lock" else ""
client = f'HONOURS = "{honours}"\n{lock_name}{(HERE / "client.py").read_text()}'
(PACKAGES / "hermes_cli/gateway_runtime.py").write_text(client)

shutil.copy(PACKAGES / "hermes_cli/plugins.py", PACKAGES / "hermes_cli/plugins_context.py")
rewrite(
    "hermes_cli/plugins.py",
    lambda _: (
        "from importlib.machinery import SourceFileLoader\n"
        "exec(SourceFileLoader(__name__, __file__[:-3] + '_context.py').get_code(__name__))\n"
    ),
)

rewrite(
    "hermes_cli/plugin_capabilities.py",
    lambda text: text.replace(
        "_CAPABILITY_ROWS = (", '_CAPABILITY_ROWS = (("llm.side_question", (), "Ask your agent after a turn"),'
    ),
)

SOCKET = """
def build_identify_payload(build=build_identify_payload):
    payload = build()
    root = Path(payload["hermes_home"])
    homes = [root if name == "default" else root / "profiles" / name for name in payload.get("served_profiles", [])]
    return {**payload, "served_profiles": [{"profile_id": str(it), "home": str(it)} for it in homes]}

def with_active_work(self, *args, init=GatewayControlServer.__init__, **options):
    init(self, *args, **options)
    self._handlers["active-work"] = lambda: {"active_work": [{"kind": "delegation"} for _ in self._home.glob("busy")]}

GatewayControlServer.__init__ = with_active_work
"""
rewrite("gateway/control_socket.py", lambda text: text + SOCKET)

hook = home / "hooks/after-0-22"
hook.mkdir(parents=True)
(hook / "HOOK.yaml").write_text("name: after-0-22\nevents: ['gateway:startup']\n")
shutil.copy(HERE / "in_gateway.py", hook / "handler.py")
