"""The operator: `python -m batchyard_operator`."""

import argparse
import asyncio
import logging
import sys
from collections.abc import Iterator
from typing import Any, cast

import kopf

from batchyard.model.node import Address
from batchyard.transport.daemon import run_daemon
from batchyard.transport.monitor import Measure, Vitals
from batchyard.transport.upkeep import upkeep
from batchyard_operator import cluster, jobs
from batchyard_operator.api import MANAGER, Api, ApiError
from batchyard_operator.context import Operator, Options

log = logging.getLogger(__name__)


def _measures(operator: Operator) -> Iterator[Measure]:
    requests = operator.api.requests
    yield Measure("operator_api_requests_total", "Requests to Kubernetes, less watches.", requests, "method")
    for measures in operator.measures:
        yield from measures()


async def _await_definitions(operator: Operator) -> None:
    """kopf looks for kinds only once, since it may not watch definitions, and Helm installs all at once."""
    for resource in operator.watched:
        while resource.api_version.startswith("batchyard.dev/"):
            try:
                served = await operator.api.request("GET", f"/apis/{resource.api_version}")
                if any(each["name"] == resource.plural for each in served["resources"]):
                    break
            except ApiError as error:
                log.warning("waiting for the definition of %s: %s", resource.kind, error)
            await asyncio.sleep(1)


async def _watch(operator: Operator, ready: asyncio.Event) -> None:
    settings, namespace = operator.settings, operator.options.namespace
    settings.posting.enabled = False
    settings.scanning.disabled = True
    # A connection that has silently died would otherwise leave the operator blind.
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 310
    settings.watching.connect_timeout = 10
    logging.getLogger("kopf.objects").setLevel(logging.WARNING)
    kopf.on.login(registry=operator.registry)(kopf.login_via_client)
    main = asyncio.current_task()

    @kopf.on.cleanup(registry=operator.registry)
    async def stop(**_: Any) -> None:
        """kopf takes SIGTERM for itself, and would wait five seconds for the controllers to end."""
        assert main
        main.cancel()

    await _await_definitions(operator)
    await kopf.operator(
        registry=operator.registry,
        settings=settings,
        standalone=True,
        identity=cast(Any, MANAGER),  # its own guess needs a passwd entry
        clusterwide=namespace is None,
        namespaces=[namespace] if namespace else [],
        ready_flag=ready,
    )


async def _main(options: Options, metrics: Address | None) -> None:
    api, ready = Api(), asyncio.Event()
    try:
        async with asyncio.TaskGroup() as tasks:
            operator = Operator(options, api, tasks)
            cluster.register(operator)
            jobs.register(operator)
            async with upkeep(metrics, Vitals(lambda: _measures(operator), ready=ready.is_set)):
                await _watch(operator, ready)
    finally:
        await api.close()


def main() -> int:
    parser = argparse.ArgumentParser(description="Runs BatchClusters and BatchJobs on Kubernetes.")
    parser.add_argument("--image", required=True, help="Batchyard's image, for the clusters' pods")
    parser.add_argument("--pull-policy", default="IfNotPresent", help="that image's pull policy")
    parser.add_argument("--pull-secret", dest="pull_secrets", action="append", default=[], help="and Secret")
    parser.add_argument("--namespace", help="the one to watch (default: all)")
    parser.add_argument("--own-namespace", required=True, help="where the operator's pod is")
    parser.add_argument("--cluster-domain", default="cluster.local", help="Kubernetes' DNS domain")
    parser.add_argument("--watch-nodes", action="store_true", help="drain the pods of a cordoned host")
    parser.add_argument("--metrics", type=Address.parse, help="HOST:PORT for /metrics, /healthz and /readyz")
    given = vars(parser.parse_args())
    metrics = given.pop("metrics")
    return run_daemon(_main(Options(**given), metrics))


if __name__ == "__main__":
    sys.exit(main())
