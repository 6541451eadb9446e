"""A real Kubernetes in one container: the control plane, CoreDNS, and a node of kubelet and containerd."""

import contextlib
import json
import re
import secrets
import sys
import tarfile
import uuid
from pathlib import Path

from images import PYTHON_MOUNTS, make_image
from support import ROOT, STOKER, run, wait_for

PROGRAMS = (ROOT / "build/kubernetes/bin").resolve()
IMAGE, PAUSE, LAUNCHER = (f"test.invalid/{name}:1" for name in ("task", "pause", "launcher"))
NAMESPACE = "team"
GATEWAY = "10.244.0.1"
# `--privileged` would ask for every capability, which not every machine has.
PRIVILEGES = [
    *(f"--cap-add={it}" for it in ("SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE", "SYS_NICE", "DAC_READ_SEARCH")),
    *(f"--security-opt={it}=unconfined" for it in ("seccomp", "apparmor", "systempaths")),
]

CONTAINERD = f"""
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{PAUSE}"
  restrict_oom_score_adj = true
  disable_apparmor = true
  containerd.snapshotter = "native"
  cni = {{bin_dir = "/usr/lib/cni", conf_dir = "/node/cni"}}
"""
CNI = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "type": "bridge",
    "bridge": "pods",
    "isGateway": True,
    "ipam": {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]},
}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "clusterDNS": [GATEWAY],
    "clusterDomain": "cluster.local",
    "resolvConf": "",
    "failSwapOn": False,
    "containerLogMaxSize": "1Mi",
    "containerLogMonitorInterval": "3s",
    "failCgroupV1": False,
    "localStorageCapacityIsolation": False,
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "1Mi"},
    "makeIPTablesUtilChains": False,
    "volumePluginDir": "/var/plugins",
    # It then carries on without the right to lower its OOM score.
    "featureGates": {"KubeletInUserNamespace": True},
}
DNS = ".:53 {\n  kubernetes cluster.local {\n    kubeconfig /node/admin.json admin\n  }\n}\n"
AUDIT = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "users": ["user"]}],
}
START = """
set -e
cd /node
mount --make-rshared /
findmnt -rno TARGET -t cgroup,cgroup2 | xargs -n1 mount -o remount,bind,rw
# The kubelet insists on changing these settings, which are the whole machine's. It gets copies.
for part in vm kernel; do mount --bind -o ro /proc/sys/$part /proc/sys/$part; done
for it in /proc/sys/vm/overcommit_memory /proc/sys/*/panic /proc/sys/*/panic_on_oo* /proc/sys/kernel/keys/root_*; do
  copy=$(mktemp) && cat $it >$copy && mount --bind $copy $it
done
ln -s /dev/null /dev/kmsg
start() { "$@" >"$1.log" 2>&1 & }
echo "hosts: files" >/etc/nsswitch.conf
openssl genrsa -out sa.key 2048
start etcd --data-dir /var/etcd --unsafe-no-fsync
start containerd --config containerd.toml
start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=certs --advertise-address=$1 --secure-port=6443 \
  --token-auth-file=tokens.csv --authorization-mode=RBAC --service-account-key-file=sa.key \
  --service-account-signing-key-file=sa.key --service-account-issuer=https://localhost \
  --service-cluster-ip-range=10.96.0.0/24 --kubelet-preferred-address-types=InternalIP \
  --audit-policy-file=audit.json --audit-log-path=audit.log
ctr --namespace k8s.io images import --snapshotter native images.tar
until kubectl --kubeconfig admin.json get --raw /readyz; do sleep 0.3; done
start kube-controller-manager --kubeconfig=admin.json --leader-elect=false --secure-port=0 --kube-api-qps=500 \
  --service-account-private-key-file=sa.key --root-ca-file=certs/apiserver.crt --node-monitor-grace-period=25s
start kube-scheduler --kubeconfig=admin.json --leader-elect=false --secure-port=0
start kubelet --kubeconfig=admin.json --config=kubelet.json --node-ip=$1
start coredns -conf Corefile
wait
"""
GET = """
import http.client, json, sys
connection, (path, headers) = http.client.HTTPConnection(sys.argv[1], int(sys.argv[2])), json.load(sys.stdin)
connection.request("GET", path, headers=headers)
answer = connection.getresponse()
print(answer.read().decode() if answer.status == 200 else answer.status, end="")
"""


def documented_role():
    """The tests have only the permissions that the manual asks for."""
    return re.search(r"```yaml\n(apiVersion: rbac.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.DOTALL)[1]


class Kubernetes:
    name = "kubernetes"
    held = ("--queue=research", "Kueue to admit it from the queue research")

    def __init__(self, folder):
        self.folder, self.node, self.tokens = folder, f"stoker-test-{uuid.uuid4().hex}", {}
        self.variables = {"KUBECONFIG": f"{folder}/user.json", "STOKER_LAUNCHER_IMAGE": LAUNCHER}
        self.flags = (
            "--engine=kubernetes",
            f"--image={IMAGE}",
            *PYTHON_MOUNTS,
            f"--mounts={folder.parent}:{folder.parent}",
        )

    def start(self):
        self.make_images()
        folders = {"/usr", "/etc/alternatives", str(ROOT), str(PROGRAMS.parent), sys.prefix, sys.base_prefix}
        shared = [f"--volume={it}:{it}:ro" for it in folders]
        shared += [f"--volume={self.folder.parent}:{self.folder.parent}", f"--volume={self.folder}:/node"]
        run("docker", "network", "create", "--internal", self.node)
        flags = [*PRIVILEGES, "--cgroupns=private", "--tmpfs=/var:exec,dev,suid", "--tmpfs=/run:exec"]
        flags += [f"--network={self.node}", "--hostname=node", f"--env=PATH={PROGRAMS}:/usr/sbin:/usr/bin"]
        reaper = ("bash", "-c", "sleep infinity & wait")
        run("docker", "run", "--detach", "--name", self.node, *flags, *shared, self.node, *reaper)
        address = self.inside("hostname", "-i").split()[0]
        self.write_configuration(address)
        run("docker", "exec", "--detach", self.node, "sh", "-c", f"sh /node/start.sh {address} >/node/start.log 2>&1")
        self.until_ready()
        self.kubectl("create", "namespace", NAMESPACE)
        self.kubectl("apply", "-f", "-", input=documented_role())
        self.kubectl("create", "rolebinding", "stoker", "--role=stoker", "--user=user")
        wait_for(lambda: self.kubectl("get", "serviceaccounts", "-o", "name"))

    def make_images(self):
        """Docker's names are the whole machine's, so the node's are given only in the archive."""
        with tarfile.open(self.folder / "root.tar", "w") as tar:
            for path in ("/bin", "/sbin", "/lib", "/lib64", "/tmp", "/etc/passwd"):
                tar.add(path, recursive=False)
        run("docker", "import", self.folder / "root.tar", self.node)
        make_image(f"{self.node}:task", self.folder / "root.tar")
        pause = '--change=ENTRYPOINT ["/bin/sh", "-c", "trap exit TERM; sleep infinity & wait"]'
        run("docker", "import", pause, self.folder / "root.tar", f"{self.node}:pause")
        run(STOKER, "launcher-image", f"{self.node}:launcher")
        self.images = [f"{self.node}:{tag}" for tag in ("task", "pause", "launcher")]
        run("docker", "save", "--output", self.folder / "images.tar", *self.images)

    def write_configuration(self, address):
        self.server = f"https://{address}:6443"
        for user in ("admin", "user"):
            self.tokens[user] = secrets.token_hex(16)
            self.write_kubeconfig(self.folder / f"{user}.json", user, {"token": self.tokens[user]})
        files = {
            "tokens.csv": "{admin},admin,admin,system:masters\n{user},user,user\n".format(**self.tokens),
            "containerd.toml": CONTAINERD,
            "cni/pods.conf": json.dumps(CNI),
            "kubelet.json": json.dumps(KUBELET),
            "audit.json": json.dumps(AUDIT),
            "Corefile": DNS,
            "start.sh": START,
        }
        (self.folder / "cni").mkdir()
        for name, text in files.items():
            (self.folder / name).write_text(text)

    def write_kubeconfig(self, path, name, user):
        cluster = {"server": self.server, "certificate-authority": "certs/apiserver.crt"}
        if path.parent != self.folder:
            cluster["certificate-authority"] = f"{self.folder}/certs/apiserver.crt"
        contexts = [{"name": name, "context": {"cluster": "test", "user": name, "namespace": NAMESPACE}}]
        parts = {"clusters": [{"name": "test", "cluster": cluster}], "users": [{"name": name, "user": user}]}
        path.write_text(
            json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": name, "contexts": contexts} | parts)
        )

    def until_ready(self):
        columns = "jsonpath={.items[*].status.conditions[?(@.type=='Ready')].status}{.items[*].spec.taints}"
        wait_for(lambda: self.kubectl("get", "nodes", "-o", columns, check=False) == "True")
        for own, name in zip(self.images, (IMAGE, PAUSE, LAUNCHER), strict=True):
            self.inside("ctr", "--namespace=k8s.io", "images", "tag", "--force", f"docker.io/library/{own}", name)

    def close(self):
        run("docker", "rm", "--force", self.node, check=False)
        run("docker", "network", "rm", self.node, check=False)
        run("docker", "rmi", self.node, *getattr(self, "images", []), check=False)

    def inside(self, *command):
        return run("docker", "exec", self.node, *command).stdout

    def kubectl(self, *arguments, **options):
        files = ("--kubeconfig", self.folder / "admin.json", "--cache-dir", self.folder / "cache")
        return run(PROGRAMS / "kubectl", *files, *arguments, **options).stdout

    def known(self, name):
        kinds = "jobs,deployments,replicasets,pods,services,secrets"
        return self.kubectl("get", kinds, "-o", "name", "-l", f"stoker.job={name}").splitlines()

    def delete(self, name):
        self.kubectl("delete", "jobs", "-l", f"stoker.job={name}")

    def queries(self):
        return Path(self.folder / "audit.log").read_bytes().count(b"\n")

    def public(self):
        return self.kubectl("get", "jobs,deployments,pods,services,events", "-o", "json")

    def get(self, url, headers):
        """Nothing routes a Service's own address here, so this goes to one of its pods."""
        host, port, path = re.fullmatch(r"http://([^:]+):(\d+)(.*)", url).groups()
        first, second, *_ = host.split(".")
        if second == NAMESPACE:
            pods = ["-l", f"stoker.job={first}", "-o", "jsonpath={.items[0].status.podIP}"]
        else:
            pods = ["-o", f"jsonpath={{.items[?(@.spec.hostname=='{first}')].status.podIP}}"]
        if not (address := self.kubectl("get", "pods", *pods)):
            return ""
        command = ["docker", "exec", "--interactive", self.node, sys.executable, "-c", GET, address, port]
        return run(*command, input=json.dumps([path, headers]), check=False).stdout

    @contextlib.contextmanager
    def without_kubelet(self):
        """The API server can't reach it, though it still reports its pods."""
        rule = ("INPUT", "-p", "tcp", "--dport", "10250", "-j", "REJECT", "--reject-with", "tcp-reset")
        self.inside("iptables", "-I", *rule)
        try:
            yield
        finally:
            self.inside("iptables", "-D", *rule)

    @contextlib.contextmanager
    def cut_off(self):
        rule = ("INPUT", "-i", "eth0", "-p", "tcp", "-j", "REJECT", "--reject-with", "tcp-reset")
        self.inside("iptables", "-I", *rule)
        try:
            yield
        finally:
            self.inside("iptables", "-D", *rule)
