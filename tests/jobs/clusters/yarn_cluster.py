"""The stand-ins for YARN and HDFS, or the real cluster that STOKER_TEST_YARN_URL and STOKER_TEST_YARN_STORE name."""

import contextlib
import getpass
import json
import os
import re

import pytest
from commands import fetch
from network import Network
from servers import WebHDFS, serve
from yarn_stand_in import ResourceManager


class RealYarn:
    name = "yarn"
    flags = ("--engine=yarn",)

    def __init__(self, url, store, user):
        self.url, self.store, self.user = url, store, user
        self.variables = {"STOKER_YARN_CLUSTER": url, "STOKER_YARN_STORE": store, "HADOOP_USER_NAME": user}

    def start(self):
        pass

    def close(self):
        pass

    def ask(self, method, name):
        return fetch(f"{self.url}/app/v1/services/{name}?user.name={self.user}", method)[0]

    def known(self, name):
        return [] if self.ask("GET", name) == 404 else [name]

    def delete(self, name):
        self.ask("DELETE", name)

    def reachable(self, url):
        return url

    def __getattr__(self, name):
        if name in ("held", "queries", "cut_off", "public", "manager", "files"):
            pytest.skip("this needs control of the cluster")
        raise AttributeError(name)


class StandIn(RealYarn):
    held = ("--queue=full", "Queue's AM resource limit exceeded")

    def __init__(self, folder):
        self.network, self.servers, self.files = Network(folder), contextlib.ExitStack(), {}
        with self.network.inside():
            self.hdfs = self.servers.enter_context(serve(WebHDFS, self.files, self.network.address))
            self.manager = self.servers.enter_context(serve(ResourceManager, self.files, self.network.address))
        state = {"services": {}, "applications": [], "requests": 0, "is_down": False, "users": [WebHDFS.USER]}
        vars(self.manager).update(state, network=self.network, folder=folder, path=os.environ["PATH"])
        super().__init__(f"http://{self.manager.address}", f"webhdfs://{self.hdfs.address}/stoker", WebHDFS.USER)

    def close(self):
        for service in self.manager.applications:
            service.stop()
        self.servers.close()
        self.network.close()

    def public(self):
        files = [text for path, text in self.files.items() if int(self.hdfs.modes[path], 8) & 0o077]
        return json.dumps([it.describe() for it in self.manager.applications]) + repr(files)

    def queries(self):
        return self.manager.requests

    def reachable(self, url):
        host = re.match("http://([^:]+)", url)[1]
        assert f" {host}\n" in self.network.hosts.read_text()
        return url.replace(host, self.network.address)

    @contextlib.contextmanager
    def cut_off(self):
        self.manager.is_down = True
        try:
            yield
        finally:
            self.manager.is_down = False


def yarn(folder):
    if url := os.environ.get("STOKER_TEST_YARN_URL"):
        return RealYarn(
            url, os.environ["STOKER_TEST_YARN_STORE"], os.environ.get("HADOOP_USER_NAME", getpass.getuser())
        )
    return StandIn(folder)
