"""Joins the cluster, and words what goes wrong."""

from __future__ import annotations

import logging
import os
import socket
from urllib.parse import urlsplit

import ray

from .wire import RefusedError

_PATIENCE_S = 5


def connect(address: str | None) -> None:
    address = address or os.environ.get("RAY_ADDRESS") or "auto"
    if address.startswith(("http:", "https:")):
        raise RefusedError(
            f"{address} is a dashboard, which runs no tasks; on a node, leave the address out or "
            "give HEAD:6379, and from elsewhere ray://HEAD:10001"
        )
    if address != "auto":
        _knock(address)
    os.environ["RAY_ADDRESS"] = address
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except ConnectionError as error:
        if address != "auto" or _is_about_token(error):
            raise
        raise RefusedError(
            "no Ray cluster runs on this machine; name one with --address"
        ) from error


def _knock(address: str) -> None:
    """Ray would try for minutes."""
    try:
        place = urlsplit(address if "://" in address else f"//{address}")
        if place.hostname is None or place.port is None:
            raise ValueError("write HOST:PORT, ray://HOST:PORT or auto")
        socket.create_connection((place.hostname, place.port), _PATIENCE_S).close()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise RefusedError(f"cannot reach Ray at {address}: {cause}") from error


def _is_about_token(error: BaseException) -> bool:
    text = f"{type(error).__name__} {error}".lower()
    return any(word in text for word in ("authenticat", "auth token", "unauthorized"))


def explain(error: BaseException) -> str:
    """One line."""
    if isinstance(error, RefusedError):
        return str(error)
    if _is_about_token(error):
        return (
            "Ray refuses this machine's token, or has none; put the cluster's in "
            "~/.ray/auth_token, or set RAY_AUTH_TOKEN_PATH"
        )
    if isinstance(error, ray.exceptions.RayTaskError):
        return explain(error.cause)
    lost = (ray.exceptions.NodeDiedError, ray.exceptions.TaskUnschedulableError)
    if isinstance(error, lost):
        return "it has died, or left the cluster"
    if isinstance(error, ray.exceptions.GetTimeoutError):
        return "it does not answer"
    return " ".join(str(error).split())[:400] or type(error).__name__
