"""Where a notebook's browser finds a server that listens on the kernel's machine."""

from __future__ import annotations

import importlib.util
import json
import os
from pathlib import Path
from urllib.parse import urlsplit


def address(url: str) -> str:
    """Returns `url`, routed through jupyter-server-proxy if that is available."""
    prefix = _prefix()
    if not prefix:
        return url
    parts = urlsplit(url)
    return f"{prefix.rstrip('/')}/proxy/{parts.port}{parts.path}"


def _prefix() -> str | None:
    for name in ("TRACEWELL_JUPYTER_PREFIX", "JUPYTERHUB_SERVICE_PREFIX"):
        if name in os.environ:
            return os.environ[name]
    server = os.environ.get("JPY_PARENT_PID")
    if server is None or importlib.util.find_spec("jupyter_server_proxy") is None:
        return None
    from jupyter_core.paths import jupyter_runtime_dir

    try:
        about = Path(jupyter_runtime_dir(), f"jpserver-{server}.json").read_bytes()
        return str(json.loads(about)["base_url"])
    except (OSError, ValueError, KeyError):
        # An editor started this kernel, and no Jupyter server.
        return None
