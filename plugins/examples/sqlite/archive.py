"""A Stationgate sink that keeps every bulletin in an SQLite database, once.

It needs only grpcio and the code that grpcio-tools generates from plugin.proto.
"""

import json
import os
import sqlite3
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

import plugin_pb2 as pb
import plugin_pb2_grpc as rpc

MAX_MESSAGE = 32 << 20

# A site may rename headers, but never moves them.
UUID, STATION, OBSERVED = 0, 9, 10

# With synchronous = FULL a commit has reached the disk, so it may be confirmed.
SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS bulletins (
    id INTEGER PRIMARY KEY,
    uuid TEXT NOT NULL UNIQUE,
    station TEXT NOT NULL,
    kind TEXT NOT NULL,
    observed TEXT NOT NULL,
    headers TEXT NOT NULL,
    body BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS by_time ON bulletins (station, kind, observed);
"""

# A repeat has the UUID of the original.
INSERT = """
INSERT INTO bulletins (uuid, station, kind, observed, headers, body)
VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (uuid) DO NOTHING
"""


def rows(batch: pb.Batch) -> Iterator[tuple[str, str, str, str, str, bytes]]:
    """Yield the row of each envelope."""
    names: list[str] = []
    for e in batch.envelopes:
        names = list(e.names) or names
        values = list(e.values)
        headers = json.dumps(dict(zip(names, values, strict=True)), ensure_ascii=False)
        yield values[UUID], values[STATION], e.kind, values[OBSERVED], headers, e.body


def open_database(request: pb.OpenRequest) -> sqlite3.Connection:
    """Open the database that the settings name, and create it if need be."""
    if request.role != pb.ROLE_SINK:
        raise ValueError("the plugin is a sink, not an input")
    settings = json.loads(request.settings_json)
    path = settings.pop("path", None)
    if settings:
        raise ValueError(f"settings: {min(settings)}: the plugin has no such setting")
    if not isinstance(path, str) or not path:
        raise ValueError("settings: path: required, such as /var/lib/stationgate/archive.db")
    # An absolute path is never one of SQLite's names for a database in memory.
    database = sqlite3.connect(Path(path).absolute(), timeout=2, check_same_thread=False)
    database.executescript(SCHEMA)
    return database


class Archive(rpc.PluginServicer):
    """A sink. gRPC calls each method on a thread of its own."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.database: sqlite3.Connection | None = None

    def Open(self, request: pb.OpenRequest, context: grpc.ServicerContext) -> pb.Opened:
        """Take the settings."""
        try:
            self.database = open_database(request)
        except ValueError as error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        except sqlite3.Error as error:
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, f"settings: path: {error}")
        return pb.Opened()

    def Send(
        self, request_iterator: Iterator[pb.Batch], context: grpc.ServicerContext
    ) -> Iterator[pb.Answers]:
        """Store each batch in one transaction, and then answer for all of it."""
        for batch in request_iterator:
            try:
                self.store(batch)
            except sqlite3.Error as error:
                # Were the next batch stored now, it would overtake this one.
                context.abort(grpc.StatusCode.INTERNAL, f"the database: {error}")
            count = len(batch.envelopes)
            answer = pb.Answer(batch=batch.id, count=count, verdict=pb.VERDICT_CONFIRMED)
            yield pb.Answers(answers=[answer])

    def Watch(self, request: pb.Empty, context: grpc.ServicerContext) -> Iterator[pb.Report]:
        """Report nothing. The generated method would do too, but it logs a traceback."""
        yield from ()

    def store(self, batch: pb.Batch) -> None:
        """Commit a batch."""
        with self.lock:
            if self.database is None:
                raise sqlite3.ProgrammingError("it is not open")
            with self.database:
                self.database.executemany(INSERT, rows(batch))

    def Close(self, request: pb.Empty, context: grpc.ServicerContext) -> pb.Empty:
        """Close the database, which folds its log into the main file."""
        with self.lock:
            if self.database is not None:
                self.database.close()
                self.database = None
        return pb.Empty()


def main() -> None:
    """Serve until the gateway ends the process."""
    if os.environ.get("STATIONGATE_PLUGIN") != "1":
        sys.exit("This is a plugin for Stationgate. Name it in the config.")
    socket = Path(os.environ["PLUGIN_UNIX_SOCKET_DIR"], "plugin")
    server = grpc.server(
        ThreadPoolExecutor(max_workers=4),
        options=[("grpc.max_receive_message_length", MAX_MESSAGE)],
    )
    rpc.add_PluginServicer_to_server(Archive(), server)
    server.add_insecure_port(f"unix:{socket}")
    server.start()
    print(f"1|1|unix|{socket}|grpc", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
