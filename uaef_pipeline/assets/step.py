"""What every asset does around its stage: finding its input, reporting its checks, and failing cleanly."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dagster as dg

from uaef_pipeline.assets.layout import Layout
from uaef_pipeline.model.errors import UserError
from uaef_pipeline.stages.checks import CHECKS, CheckResults

Events = Iterator[dg.MaterializeResult[Any] | dg.AssetCheckResult]


class Step:
    """One execution of an asset."""

    def __init__(self, layout: Layout, context: dg.AssetExecutionContext) -> None:
        self.layout, self.context, self.project = layout, context, layout.project(context)

    @property
    def partition(self) -> tuple[str, str]:
        """The agent version and the dataset."""
        agent_version, _, dataset = self.context.partition_key.partition("|")
        return agent_version, dataset

    def upstream(self, asset: str) -> str:
        """The asset's data version: from this Dagster run if it is part of it, else the partition's latest."""
        key, instance = self.layout.key(asset), self.context.instance
        own = instance.get_records_for_run(self.context.run.run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION)
        records = [record for record in own.records if record.asset_key == key]
        if not records:
            latest = dg.AssetRecordsFilter(key, asset_partitions=[self.context.partition_key])
            records = list(instance.fetch_materializations(latest, limit=1).records)
        materialization = records[-1].asset_materialization if records else None
        if materialization is None:
            raise UserError(f"{asset} has not been materialized for {'/'.join(self.partition)}. Select it too.")
        return str(materialization.tags["dagster/data_version"])

    def result(self, asset: str, version: str, **metadata: Any) -> dg.MaterializeResult[Any]:
        return dg.MaterializeResult(
            asset_key=self.layout.key(asset), data_version=dg.DataVersion(version), metadata=metadata
        )

    def checked(self, results: CheckResults, *materializations: Callable[[], dg.MaterializeResult[Any]]) -> Events:
        """A blocking check blocks only within its own Dagster run, so a failure withholds the manifest too."""
        if not results.failed:
            yield from (materialize() for materialize in materializations)
        for key in sorted(self.context.selected_asset_check_keys, key=lambda key: key.name in results.failed):
            unexpected = results.unexpected.get(key.name, 0)
            yield dg.AssetCheckResult(
                passed=not unexpected, asset_key=key.asset_key, check_name=key.name, metadata={"unexpected": unexpected}
            )
        if results.failed:
            name = results.failed[0]
            raise UserError(f"The check {name} failed, so nothing was published. It requires: {CHECKS[name]}")


def define_step(
    layout: Layout,
    specs: Sequence[dg.AssetSpec],
    body: Callable[[Step], Events],
    checks: Sequence[dg.AssetCheckSpec] = (),
    config_schema: Any = None,
) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name=layout.name(specs[-1].key.path[-1]),
        specs=specs,
        check_specs=checks,
        config_schema=config_schema,
        required_resource_keys={layout.resource_key},
    )
    def step(context: dg.AssetExecutionContext) -> Events:
        try:
            yield from body(Step(layout, context))
        except UserError as error:
            # Dagster logs an error's whole chain, and a parser's own error may quote unscrubbed text.
            error.__cause__ = error.__context__ = None
            raise

    return step
