"""A strict stand-in for a resource manager, written from the specification of the Services API and of Cluster
Applications. It refuses any field that those don't name, and runs containers as processes, whatever their artifact."""

import io
import itertools
import json
import re
import socket
import subprocess
import tarfile
import threading
import time
from urllib.parse import parse_qsl, urlsplit

from servers import Handler

DOMAIN = "test"
QUEUES = ("default", "research", "full")
FILE = {"type": ("STATIC", "ARCHIVE"), "src_file": str, "dest_file": str}
COMPONENT = {
    "name": str,
    "number_of_containers": int,
    "launch_command": str,
    "restart_policy": ("ALWAYS", "ON_FAILURE", "NEVER"),
    "artifact": {"id": str, "type": ("DOCKER", "TARBALL", "SERVICE")},
    "resource": {"cpus": int, "memory": str, "additional": {str: {"value": int, "unit": str}}},
    "readiness_check": {"type": ("DEFAULT", "HTTP", "PORT"), "properties": {str: str}},
    "configuration": {"env": {str: str}, "properties": {str: str}, "files": [FILE]},
}
SERVICE = {
    "name": str,
    "version": str,
    "description": str,
    "queue": str,
    "lifetime": int,
    "quicklinks": {str: str},
    "components": [COMPONENT],
}


def conforms(value, form):
    if isinstance(form, dict):
        return isinstance(value, dict) and all(
            conforms(it, form.get(key, form.get(str, ()))) for key, it in value.items()
        )
    if isinstance(form, list):
        return isinstance(value, list) and all(conforms(it, form[0]) for it in value)
    return value in form if isinstance(form, tuple) else type(value) is form


def check(definition):
    """Raises AssertionError or KeyError."""
    assert conforms(definition, SERVICE), "a field is unknown, or of the wrong type"
    assert re.fullmatch("[a-z][a-z0-9-]{0,62}", definition["name"]) and definition["version"], "bad name or version"
    names = [definition["name"], *(it["name"] for it in definition["components"])]
    assert len(set(names)) == len(names) > 1, "Component name collision"
    for component in definition["components"]:
        assert re.fullmatch("[a-z][a-z0-9-]{0,43}", component["name"]), "bad name of a component"
        assert component["resource"]["memory"].isdigit() and component["resource"]["cpus"] > 0, "bad resource"
        assert component["launch_command"] and component["number_of_containers"] >= 0
        assert all("/" not in it["dest_file"] for it in component["configuration"]["files"]), "bad dest_file"


class Service:
    """Does the work of an application master."""

    numbers = itertools.count(1)

    def __init__(self, server, user, definition):
        self.server, self.definition, self.name, self.containers = server, definition, definition["name"], {}
        self.tokens = {"SERVICE_NAME": self.name, "USER": user, "DOMAIN": DOMAIN}
        self.report = {
            "id": f"application_1_{next(self.numbers):04}",
            "name": self.name,
            "user": user,
            "applicationType": "yarn-service",
            "state": "ACCEPTED",
            "finalStatus": "UNDEFINED",
            "diagnostics": "[Sat Jan 01 00:00:00 +0000 2000] Application is added to the scheduler and is not yet "
            "activated. Queue's AM resource limit exceeded.",
            "runningContainers": -1,
            "startedTime": int(time.time() * 1000),
        }
        self.stopping, self.master = threading.Event(), None
        if definition.get("queue") != "full":
            self.master = threading.Thread(target=self.run)
            self.master.start()

    def substitute(self, text, **more):
        return re.sub(r"\$\{(\w+)\}", lambda found: (self.tokens | more).get(found[1], found[0]), text)

    def launch(self, component, index):
        name, configuration = f"{component['name']}-{index}", component["configuration"]
        folder = self.server.folder / f"container_{next(self.numbers)}"
        folder.mkdir()
        for file in configuration["files"]:
            contents, place = self.server.files[file["src_file"][1:]], folder / file["dest_file"]
            if file["type"] == "ARCHIVE":
                with tarfile.open(fileobj=io.BytesIO(contents)) as archive:
                    archive.extractall(place, filter="data")
            else:
                place.write_bytes(contents)
        variables = {key: self.substitute(it, COMPONENT_ID=str(index)) for key, it in configuration["env"].items()}
        variables |= {"PATH": self.server.path, "HOME": str(folder), "PWD": str(folder), "USER": "nobody"}
        with (folder / "stdout.txt").open("w") as log:
            command = ("bash", "-c", self.substitute(component["launch_command"]))
            process = self.server.network.start(
                *command, folder=folder, env=variables, stdout=log, stderr=subprocess.STDOUT
            )
        self.containers[name] = (component, index, process)

    def run(self):
        for component in self.definition["components"]:
            indices = range(component["number_of_containers"])
            for name in (component["name"], *(f"{component['name']}-{index}" for index in indices)):
                self.server.network.add_name(self.substitute(name + ".${SERVICE_NAME}.${USER}.${DOMAIN}"))
        self.report |= {"state": "RUNNING", "diagnostics": "", "runningContainers": 1}
        for component in self.definition["components"]:
            for index in range(component["number_of_containers"]):
                self.launch(component, index)
        ending = self.supervise()
        for *_, process in self.containers.values():
            process.kill()
            process.wait()
        self.finish(*ending)

    def supervise(self):
        failures = {component["name"]: 0 for component in self.definition["components"]}
        deadline = time.monotonic() + self.definition.get("lifetime", float("inf"))
        while not self.stopping.wait(0.1):
            if time.monotonic() > deadline:
                return "KILLED", "Application is killed by ResourceManager as it has exceeded the lifetime period."
            for name, (component, index, process) in list(self.containers.items()):
                if process.poll() is None:
                    continue
                del self.containers[name]
                role, properties = component["name"], component["configuration"]["properties"]
                failures[role] += process.returncode != 0
                if failures[role] > int(properties.get("yarn.service.container-failure-per-component.threshold", 10)):
                    return "FAILED", f"[COMPONENT {role}]: Failed {failures[role]} times, exceeded the limit"
                policy = component["restart_policy"]
                if policy == "ALWAYS" or (policy == "ON_FAILURE" and process.returncode != 0):
                    self.launch(component, index)
                elif not any(it[0] is component for it in self.containers.values()):
                    is_dominant = properties.get("yarn.service.container-state-report-as-service-state") == "true"
                    if is_dominant or not self.containers:
                        return "FAILED" if policy == "NEVER" and failures[role] else "SUCCEEDED", ""
            self.report["runningContainers"] = 1 + len(self.containers)
        return "ENDED", "Stopped by the client"

    def finish(self, status, diagnostics):
        state = "KILLED" if status == "KILLED" else "FINISHED"
        self.report |= {"state": state, "finalStatus": status, "diagnostics": diagnostics, "runningContainers": -1}

    def stop(self):
        self.stopping.set()
        self.master.join() if self.master else self.finish("KILLED", "Application killed by user.")

    def is_ready(self, component):
        properties = component.get("readiness_check", {}).get("properties")
        if not properties:
            return True
        port = properties.get("port") or urlsplit(properties["url"]).port
        with socket.socket() as probe:
            return probe.connect_ex((self.server.network.address, int(port))) == 0

    def describe(self):
        def with_containers(component):
            state = "READY" if self.is_ready(component) else "RUNNING_BUT_UNREADY"
            names = [name for name, it in list(self.containers.items()) if it[0] is component]
            return component | {"containers": [{"component_instance_name": it, "state": state} for it in names]}

        links = {label: self.substitute(it) for label, it in self.definition.get("quicklinks", {}).items()}
        live = {"quicklinks": links, "components": list(map(with_containers, self.definition["components"]))}
        return self.definition | {"id": self.report["id"]} | (live if self.report["state"] == "RUNNING" else {})


class ResourceManager(Handler):
    """Its state, and HDFS's `files`, are attributes of the server."""

    def route(self):
        server, url = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.requests += 1
        if server.is_down:
            self.close_connection = True
            return None
        query = dict(parse_qsl(url.query, strict_parsing=True))
        if (user := query.pop("user.name", None)) not in server.users:
            return self.answer(401, b"<html>Authentication required</html>")
        if (self.command, url.path) == ("GET", "/ws/v1/cluster/apps"):
            return self.list_applications(query)
        name = url.path.removeprefix("/app/v1/services")
        service = server.services.get(name[1:])
        match self.command, name:
            case _ if query or name == url.path:
                return self.answer(404)
            case "GET", "/version":
                return self.json(200, {"hadoop_version": "stand-in"})
            case "POST", "":
                return self.create(user, body)
            case "GET", _ if service:
                return self.json(200, service.describe())
            case "DELETE", _ if service:
                server.services.pop(service.name).stop()
                return self.json(200, {"diagnostics": f"Successfully destroyed service {service.name}"})
            case "DELETE", _:
                return self.json(400, {"diagnostics": f"Service {name[1:]} doesn't exist"})
        return self.json(404, {"diagnostics": f"Service {name[1:]} not found", "code": 404003})

    do_GET = do_POST = do_DELETE = route

    def list_applications(self, query):
        if set(query) - {"user", "applicationTypes", "startedTimeBegin"}:
            return self.answer(400)
        wanted = {"user": query.get("user"), "applicationType": query.get("applicationTypes")}
        reports = [dict(it.report) for it in self.server.applications if wanted.items() <= it.report.items()]
        reports = [it for it in reports if it["startedTime"] >= int(query.get("startedTimeBegin", 0))]
        return self.json(200, {"apps": {"app": reports} if reports else None})

    def create(self, user, body):
        if self.headers["Content-Type"] != "application/json":
            return self.answer(415)
        try:
            check(definition := json.loads(body))
            for file in (it for part in definition["components"] for it in part["configuration"]["files"]):
                assert file["src_file"][1:] in self.server.files, f"src_file {file['src_file']} does not exist"
        except (AssertionError, KeyError, ValueError) as error:
            return self.json(400, {"diagnostics": repr(error)})
        name, queue = definition["name"], definition.get("queue", "default")
        if name in self.server.services:
            return self.json(500, {"diagnostics": f"Service name {name} is already taken."})
        if queue not in QUEUES:
            return self.json(500, {"diagnostics": f"Application submitted by user {user} to unknown queue: {queue}"})
        self.server.applications.append(service := Service(self.server, user, definition))
        self.server.services[name] = service
        return self.json(202, {"uri": f"/v1/services/{name}", "state": "ACCEPTED"})
