import pytest

import ssepipe
from ssepipe.sinks import Csv, DuckDB, Jsonl, SQLite
from ssepipe.sinks.targets import sink_for


@pytest.mark.parametrize(
    ("url", "kind", "name"),
    [
        ("sqlite:///runs", SQLite, "runs"),
        ("SQLite+pysqlite:///{}/a b.db", SQLite, "a b.db"),
        ("duckdb:///{}/runs.db", DuckDB, "runs.db"),
        ("file://{}/a%20b.jsonl", Jsonl, "a b.jsonl"),
        ("file://localhost{}/runs.csv", Csv, "runs.csv"),
        ("user=ann/runs.csv", Csv, "user=ann/runs.csv"),
    ],
)
def test_a_url_names_a_file(url, kind, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sink = sink_for(url.format(tmp_path))
    assert (type(sink), sink.name) == (kind, str(tmp_path / name))


@pytest.mark.parametrize(
    "target",
    [
        "host=127.0.0.1 password=hunter2",
        "password=hunter2 dbname=runs.db",
        "password=hunter2://",
        "me:hunter2@127.0.0.1/db",
        "jdbc:postgresql://me:hunter2@127.0.0.1/runs.db",
        "mysql://me:hunter2@127.0.0.1/db",
        "sqlite://me:hunter2@127.0.0.1/runs.db",
        "file://me:hunter2@127.0.0.1/runs.db",
        "sqlite:///:memory:",
        "sqlite:///runs.db?key=hunter2",
    ],
)
def test_a_refused_target_shows_no_password(target):
    with pytest.raises(ssepipe.UsageError) as caught:
        sink_for(target)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("suffix", ["sqlite", "duckdb", "jsonl", "parquet", "csv"])
async def test_missing_folders_are_made_for_their_owner_only(suffix, sse_server, tmp_path):
    path = tmp_path / "a" / "b" / f"runs.{suffix}"
    async with sink_for(path) as sink:
        await ssepipe.Novo().run("run_sample").into(sink)
    assert path.is_file()
    assert [folder.stat().st_mode & 0o777 for folder in path.parents[:2]] == [0o700, 0o700]


def test_reading_makes_no_folder(tmp_path):
    with pytest.raises(ssepipe.UsageError, match="no store"):
        ssepipe.stored(tmp_path / "a" / "runs.jsonl")
    assert not list(tmp_path.iterdir())
