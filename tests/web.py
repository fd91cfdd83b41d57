"""Sends a request to a server on loopback, ignoring any proxy that the environment names."""

from urllib.request import ProxyHandler, Request, build_opener


def fetch(url, data=None, **headers):
    with build_opener(ProxyHandler({})).open(Request(url, data, headers), timeout=60) as answer:
        return answer.read().decode()
