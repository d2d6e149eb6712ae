"""Where the tasks of both sides write: a folder, and a table in PostgreSQL."""

import json
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from support import output


class Records:
    def __init__(self, folder: Path, database_url: str, env: Mapping[str, str]) -> None:
        self.folder, self.database = folder, urlsplit(database_url)
        self.env = {**env, "PGPASSWORD": self.database.password or "", "PGCLIENTENCODING": "UTF8"}
        folder.mkdir(exist_ok=True)
        self.sql("CREATE TABLE IF NOT EXISTS wrote (task text, value text, position serial)")

    def take(self) -> dict[str, str]:
        """Leaves both empty, for the other side."""
        written = {}
        for file in self.folder.iterdir():
            written[file.name] = file.read_bytes().decode(errors="backslashreplace")
            file.unlink()
        rows = "SELECT coalesce(json_agg(gone ORDER BY position), '[]') FROM gone"
        for row in json.loads(self.sql(f"WITH gone AS (DELETE FROM wrote RETURNING *) {rows}")):
            written[row["task"]] = written.get(row["task"], "") + f"{row['value']!r}\n"
        return written

    def sql(self, statement: str) -> str:
        url = self.database
        address = f"postgres://{url.username}@{url.hostname}:{url.port}{url.path}"
        return output("psql", "-XAtq", "-c", statement, address, env=self.env)
