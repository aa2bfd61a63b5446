"""Reads what an agent serves on loopback."""

import re
import urllib.request

from support.live import PATIENCE


def fetch(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return direct.open(url, timeout=5 * PATIENCE).read()


def metric_in(page, name):
    return int(re.search(rf"^pybpfprof_{name} (\d+)", page.decode(), re.M)[1])
