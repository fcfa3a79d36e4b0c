"""JupyterHub for a class on one Linux machine. docs/teaching.md has the set-up.

Learners log in with system accounts, and each one's server runs as that account.
"""

import os
import sysconfig

from npu_lab.cli.start import jupyter_config_path

LANGUAGE = "en"  # or "zh": the menus, and the edition that opens first. Learners get both editions.

c = get_config()  # noqa: F821

# Nobody gets in without both a password and a place in this group.
c.JupyterHub.authenticator_class = "pam"
c.Authenticator.allow_all = False
c.Authenticator.allow_existing_users = False
c.PAMAuthenticator.allowed_groups = {"npu-learners"}

# Only this machine can connect. To open it to a class, give it a certificate as well:
# c.JupyterHub.bind_url = "https://:443"
# c.JupyterHub.ssl_cert, c.JupyterHub.ssl_key = "/etc/ssl/hub.crt", "/etc/ssl/private/hub.key"
c.JupyterHub.bind_url = "http://127.0.0.1:8000"

# The copy is made as the learner, at every start, and never overwrites their work.
# If it fails (a full disk, say), they still get the lessons that they have.
# Kernels listen on sockets in the runtime folder, and a socket's path holds only 107 bytes. Under
# the home folder a long name would overflow that, so each server gets a short private folder.
START = """
for language in en zh; do npu-lab start ~/npu-lab-course --lang $language --no-launch; done
export JUPYTER_RUNTIME_DIR="$(mktemp -d /tmp/npu-lab.XXXXXXXX)"
exec jupyterhub-singleuser "$@"
"""
c.JupyterHub.spawner_class = "localprocess"
c.Spawner.cmd = ["sh", "-c", START, "sh"]
c.Spawner.notebook_dir = "~/npu-lab-course"
c.Spawner.default_url = f"/lab/tree/{'zh/' if LANGUAGE == 'zh' else ''}00_the_machine.ipynb"
c.Spawner.environment = {
    "PATH": f"{sysconfig.get_path('scripts')}:/usr/local/bin:{os.defpath}",
    "OPENBLAS_NUM_THREADS": "1",  # or every notebook starts a thread for every core
    "PYTHONUTF8": "1",
    "JUPYTER_CONFIG_PATH": jupyter_config_path(LANGUAGE),  # the defaults of `npu-lab start`
}
c.Spawner.args = [
    "--KernelManager.transport=ipc",  # other accounts could listen to a TCP port
    "--MappingKernelManager.cull_idle_timeout=3600",
    "--MappingKernelManager.cull_connected=True",
    "--ServerApp.shutdown_no_activity_timeout=3600",
    "--LabApp.extension_manager=readonly",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]

# A class logs in all at once.
c.Spawner.start_timeout = c.Spawner.http_timeout = 300
c.JupyterHub.concurrent_spawn_limit = 50
