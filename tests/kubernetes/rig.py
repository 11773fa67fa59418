"""A real one-node Kubernetes with Batchyard's images, and clusters on it.

`python -m tests.kubernetes.rig FOLDER` starts one and leaves it up. With KUBE_RIG=FOLDER, the tests and
benchmarks use it instead of their own. `tests/rigs/kube-rig down FOLDER` ends it.
"""

import http.client
import itertools
import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from tests.harness import REPOSITORY, eventually
from tests.kubernetes import images

HOST_ADDRESS = "10.244.0.1"
PATIENCE = 150
_SCRIPT = REPOSITORY / "tests/rigs/kube-rig"
_GROUPS = {
    "batchclusters": "batchyard.dev/v1alpha1",
    "batchjobs": "batchyard.dev/v1alpha1",
    "jobs": "batch/v1",
}
_GROUPS |= dict.fromkeys(("statefulsets", "deployments"), "apps/v1")
_GROUPS |= {"networkpolicies": "networking.k8s.io/v1"}
SMALL = {"resources": {"requests": {"cpu": "10m", "memory": "64Mi"}}}
"""For a template's container: the host has few CPUs to reserve."""
OPERATOR = "--namespace batchyard --selector app.kubernetes.io/component=operator"
_numbers = itertools.count()


def until(condition):
    return eventually(condition, PATIENCE, 0.2)


class Refused(Exception):
    pass


class Rig:
    def __init__(self, folder):
        self.folder = folder
        self.prefix = [_SCRIPT, "exec", folder]

    def start(self):
        with ThreadPoolExecutor() as threads:
            archives = [
                threads.submit(build, self.folder) for build in (images.build_stock, images.build_batchyard)
            ]
            subprocess.run([_SCRIPT, "up", self.folder], check=True, stdout=subprocess.DEVNULL)
        for archive in archives:
            self.sh(f"ctr images import {archive.result()} && rm {archive.result()}")
        self.sh(f"setsid kubectl proxy --unix-socket {self.folder}/api --reject-paths '^$' &>/dev/null &")
        until((self.folder / "api").exists)

    def stop(self):
        subprocess.run([_SCRIPT, "down", self.folder], check=True)

    def run(self, line, stdin=""):
        """A shell line inside the rig, in the repository, where kubectl and helm work."""
        environment = os.environ | {"HOME": str(self.folder), "IMAGE": images.IMAGE}
        command = [*self.prefix, "bash", "-euo", "pipefail", "-c", line]
        options = {"capture_output": True, "text": True, "timeout": 2 * PATIENCE}
        return subprocess.run(command, input=stdin, cwd=REPOSITORY, env=environment, **options)

    def sh(self, line, stdin=""):
        done = self.run(line, stdin)
        assert done.returncode == 0, f"{line}: {done.stdout}{done.stderr}"
        return done.stdout.strip()

    def request(self, method, path, body=None):
        """Straight to the API, as an administrator. None for 404; raises Refused."""
        with closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(str(self.folder / "api"))
            media = "application/merge-patch+json" if method == "PATCH" else "application/json"
            connection.request(method, path, body and json.dumps(body), {"Content-Type": media})
            response = connection.getresponse()
            data = response.read()
        answer = (
            json.loads(data) if response.getheader("Content-Type") == "application/json" else data.decode()
        )
        if response.status >= 400 and response.status != 404:
            raise Refused(answer["message"] if isinstance(answer, dict) else answer)
        return None if response.status == 404 else answer

    def install(self, *options):
        self.sh(
            "helm upgrade --install batchyard charts/batchyard --namespace batchyard --create-namespace"
            f" --set image=$IMAGE --wait {' '.join(options)}"
        )

    def operator_metrics(self):
        pods = self.request("GET", "/api/v1/namespaces/batchyard/pods")["items"]
        return Namespace(self, "batchyard").metrics(pods[0]["metadata"]["name"], 6820)

    def api_writes(self):
        """How many the operator has made since it started."""
        counts = self.operator_metrics().items()
        return sum(count for name, count in counts if "api_requests_total" in name and "GET" not in name)

    def add_volume(self, **settings):
        """There is no provisioner. Returns its folder."""
        path = Path(tempfile.mkdtemp(prefix="volume", dir=self.folder))
        path.chmod(0o755)
        spec = {
            "capacity": {"storage": "10Gi"},
            "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": str(path)},
        }
        volume = {"metadata": {"generateName": "volume-"}, "spec": spec | settings}
        self.request("POST", "/api/v1/persistentvolumes", volume)
        return path

    def namespace(self, name=None):
        """A new one, which enforces the baseline Pod Security level."""
        name = name or f"test-{os.getpid()}-{next(_numbers)}"
        labels = {"pod-security.kubernetes.io/enforce": "baseline"}
        self.request("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        return Namespace(self, name)

    def report(self):
        """For a failed test."""
        return self.run(
            f"""set +e
            kubectl get batchclusters,pods -A -o wide
            kubectl get events -A --sort-by .lastTimestamp | tail -30
            kubectl logs {OPERATOR} --tail 40
            kubectl get pods -A -l batchyard.dev/cluster --no-headers |
                while read ns pod _; do echo == $ns/$pod; kubectl logs -n $ns $pod --tail 12; done"""
        ).stdout


class Namespace:
    def __init__(self, rig, name):
        self.rig, self.name = rig, name

    def path(self, plural, name=""):
        root = f"/apis/{_GROUPS[plural]}" if plural in _GROUPS else "/api/v1"
        return f"{root}/namespaces/{self.name}/{plural}/{name}".rstrip("/")

    def get(self, plural, name):
        return self.rig.request("GET", self.path(plural, name))

    def list(self, plural, selector=""):
        return self.rig.request("GET", f"{self.path(plural)}?labelSelector={selector}")["items"]

    def create(self, plural, body):
        return self.rig.request("POST", self.path(plural), body)

    def patch(self, plural, name, change):
        return self.rig.request("PATCH", self.path(plural, name), change)

    def delete(self, plural, name):
        return self.rig.request("DELETE", self.path(plural, name))

    def kubectl(self, arguments, stdin=""):
        return self.rig.sh(f"kubectl --namespace {self.name} {arguments}", stdin)

    def metrics(self, pod, port):
        lines = self.get("pods", f"{pod}:{port}/proxy/metrics").splitlines()
        return {name: float(value) for name, _, value in (x.rpartition(" ") for x in lines if x[0] != "#")}

    def remove(self):
        self.rig.request("DELETE", f"/api/v1/namespaces/{self.name}")

    def cluster(self, name="lab", **spec):
        return Cluster(self, name, **spec)


def node_set(name="n", replicas=2, container=(), **fields):
    template = {"spec": {"containers": [SMALL | dict(container)]}}
    return {"name": name, "replicas": replicas, "cpus": 4, "memory": "1Gi", "template": template} | fields


class Cluster:
    """Nodes n1 and n2 of 4 CPUs, the user alice, and a /home that is `self.home` here. Made by `create`."""

    def __init__(self, namespace, name, kubernetes=(), **spec):
        self.namespace, self.name = namespace, name
        rig, claim = namespace.rig, f"{name}-home"
        self.home = rig.add_volume(claimRef={"namespace": namespace.name, "name": claim})
        self.store = rig.add_volume(claimRef={"namespace": namespace.name, "name": f"{name}-store"})
        wanted = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        namespace.create("persistentvolumeclaims", {"metadata": {"name": claim}, "spec": wanted})
        small = {"spec": {"containers": [SMALL]}}
        settings = {
            "users": [{"name": "alice", "uid": 1001}],
            "home": {"persistentVolumeClaim": {"claimName": claim}},
            "dispatcher": {"template": small},
            "profiles": {"template": small},
        }
        sets = spec.pop("nodeSets", [node_set()])
        self.spec = {
            "nodeSets": sets,
            "partitions": [{"name": "main", "nodeSets": [each["name"] for each in sets], "default": True}],
            "timeouts": {"killWait": 2},
            "profiles": {"merge": False},
            "kubernetes": settings | dict(kubernetes),
        } | spec

    def create(self):
        kind = {"apiVersion": _GROUPS["batchclusters"], "kind": "BatchCluster"}
        self.namespace.create("batchclusters", kind | {"metadata": {"name": self.name}, "spec": self.spec})
        return self

    def change(self, **spec):
        """A merge patch."""
        self.namespace.patch("batchclusters", self.name, {"spec": spec})

    def status(self):
        """Empty until it is about the present generation."""
        body = self.namespace.get("batchclusters", self.name)
        status = body.get("status", {})
        return status if status.get("observedGeneration") == body["metadata"]["generation"] else {}

    def condition(self, kind):
        return next((each for each in self.status().get("conditions", ()) if each["type"] == kind), {})

    def settled(self):
        until(
            lambda: (
                [each["reason"] for each in self.status().get("conditions", ())]
                == ["Valid", "Serving", "UpToDate"]
            )
        )
        return self

    def pod(self, part):
        return self.namespace.get("pods", f"{self.name}-{part}")

    def uid(self, part):
        pod = self.pod(part)
        return pod and "deletionTimestamp" not in pod["metadata"] and pod["metadata"]["uid"]

    def drains(self):
        """Each drained node's reason."""
        return dict(line.split(" ", 1) for line in self.sh("sinfo -hN -t drain -o '%N %E'").splitlines())

    def signal(self, pod, daemon, name):
        """Sends it to the daemon of that pod, which is a child of its process 1."""
        self.sh(
            "for pid in $(</proc/1/task/1/children); do"
            f" ! grep -qazx batchyard.{daemon} /proc/$pid/cmdline || kill -{name} $pid; done",
            pod,
        )

    def sh(self, line, pod="dispatcher-0", user=None):
        """As root in the dispatcher's pod, which is an administrator, unless told otherwise."""
        target = f"deploy/{self.name}-login" if pod == "login" else f"{self.name}-{pod}"
        become = f"setpriv --reuid {user} --regid {user} --init-groups env -C /home/{user} " if user else ""
        return self.namespace.kubectl(f"exec {target} -c batchyard -- {become}bash -ec {shlex.quote(line)}")


@contextmanager
def kubernetes():
    if folder := os.environ.get("KUBE_RIG"):
        yield Rig(Path(folder))
        return
    with ExitStack() as stack:
        rig = Rig(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kube-"))))
        stack.callback(rig.stop)
        rig.start()
        yield rig


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(exist_ok=True)
    Rig(Path(sys.argv[1]).resolve()).start()
