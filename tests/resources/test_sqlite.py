import sqlite3
import threading
import time
from contextlib import closing

import dagster as dg
import psutil
import sqlalchemy

from tests.support.traces import rewarded
from uaef_pipeline.resources.instance import dagster_home, open_instance


def say(instance, run_id, message):
    instance.event_log_storage.store_event(dg.EventLogEntry(None, "info", message, run_id, time.time()))


def test_dagsters_own_commands_read_what_a_run_wrote(workspace):
    run = workspace.run("v1", rewarded([1]))
    with dg.DagsterInstance.from_config(str(dagster_home(workspace.project))) as stock:
        assert stock.all_logs(run.launch.dagster_run_id)[-1].dagster_event_type == dg.DagsterEventType.RUN_SUCCESS
        assert stock.get_materialized_partitions(dg.AssetKey("experiment_records")) == {"v1|default"}


def test_the_ui_hears_of_an_event_while_the_run_goes_on(workspace):
    heard = threading.Event()
    with open_instance(workspace.project) as writer, open_instance(workspace.project) as watcher:
        say(writer, "one", "first")
        assert len(watcher.all_logs("one")) == 1
        watcher.watch_event_logs("one", None, lambda event, _: event.user_message == "second" and heard.set())
        say(writer, "one", "second")
        assert heard.wait(30)


def test_few_databases_stay_open_and_none_after_closing(workspace):
    def open_databases():
        files = [file.path for file in psutil.Process().open_files()]
        return [path for path in files if path.startswith(str(workspace.root)) and path.endswith(".db")]

    with open_instance(workspace.project) as instance:
        for number in range(10):
            say(instance, f"run{number}", "hello")
        assert len(open_databases()) == 8
        assert [event.user_message for event in instance.all_logs("run0")] == ["hello"]
    assert open_databases() == []


def test_a_users_own_database_keeps_its_syncing_even_in_dagsters_home(workspace, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", str(workspace.root))
    with open_instance(workspace.project), closing(sqlite3.connect("own.db")) as plain:
        engine = sqlalchemy.create_engine("sqlite:///own.db", poolclass=sqlalchemy.NullPool)
        with engine.connect() as own:
            assert own.exec_driver_sql("pragma synchronous").one() == plain.execute("pragma synchronous").fetchone()
