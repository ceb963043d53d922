"""A loopback stand-in for a W&B server, which the real client talks to."""

import gzip
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ENTITY = "team"
RUNS_PER_PAGE = 2


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def reply(self, content, status=200):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def body(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        return gzip.decompress(data) if self.headers.get("Content-Encoding") == "gzip" else data

    def do_PUT(self):
        self.body()
        self.reply({})

    def do_POST(self):
        request = json.loads(self.body())
        if self.path.endswith("/file_stream"):
            time.sleep(self.server.delay if request.get("files") else 0)
            self.server.stream(self.path.split("/")[-2], request.get("files", {}))
            return self.reply({"exitcode": None, "limits": {}})
        name = re.search(r"(?:query|mutation)\s+(\w+)", request["query"])[1]
        run = (request.get("variables") or {}).get("name")
        if name == "UpsertBucket" and run in self.server.deleted:
            message = f"run {run} was previously created and deleted; try a new run id"
            return self.reply({"errors": [{"message": message}]}, 409)
        answer = getattr(self.server, name, None)
        self.reply({"data": answer(request.get("variables") or {}) if answer else {}})


class WandbServer(ThreadingHTTPServer):
    """Methods with capitals answer the GraphQL operation of that name."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs, self.history_pages = {}, 0
        self.deleted, self.delay = set(), 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def add_run(self, name, config="{}", history=()):
        return self.runs.setdefault(
            name, {"config": config, "history": list(history), "summary": "{}"}
        )

    def stream(self, name, files):
        run = self.runs[name]
        if chunk := files.get("wandb-history.jsonl"):
            run["history"][chunk["offset"] :] = map(json.loads, chunk["content"])
        if chunk := files.get("wandb-summary.json"):
            run["summary"] = chunk["content"][-1]

    def node(self, name):
        run, last = self.runs[name], len(self.runs[name]["history"]) - 1
        project, entity = run.get("project") or "project", run.get("entity") or ENTITY
        return {
            **{"id": name, "name": name, "state": "finished", "tags": run.get("tags") or []},
            "displayName": run.get("displayName") or name,
            **{"config": run["config"], "summaryMetrics": run["summary"], "systemMetrics": "{}"},
            **{"historyLineCount": last + 1, "eventsLineCount": 0, "logLineCount": 0},
            "historyTail": json.dumps([json.dumps(row) for row in run["history"][-1:]]),
            "eventsTail": "[]",
            "wandbConfig": '{"t": 1}',
            "historyKeys": {"lastStep": last},
            "project": {"id": "1", "name": project, "entity": {"id": "1", "name": entity}},
        }

    def Viewer(self, variables):
        return {"viewer": {"id": "1", "entity": ENTITY, "username": ENTITY, "flags": "{}"}}

    GetViewer = GetDefaultEntity = Viewer

    def RunResumeStatus(self, variables):
        name = variables["name"]
        return {"model": {"bucket": self.node(name) if name in self.runs else None}}

    def UpsertBucket(self, variables):
        name = variables.get("name") or variables["id"]
        run = self.add_run(name)
        run["config"] = variables.get("config") or run["config"]
        for key in ("groupName", "displayName", "tags", "project", "entity", "sweep"):
            run[key] = variables.get(key) or run.get(key)
        return {"upsertBucket": {"bucket": self.node(name), "inserted": True}}

    def Runs(self, variables):
        names, first = list(self.runs), int(variables.get("cursor") or 0)
        page, end = names[first : first + RUNS_PER_PAGE], first + RUNS_PER_PAGE
        runs = {
            "edges": [
                {"node": self.node(name), "cursor": str(names.index(name) + 1)} for name in page
            ],
            "pageInfo": {"endCursor": str(end), "hasNextPage": end < len(names)},
        }
        return {"project": {"runCount": len(names), "readOnly": False, "runs": runs}}

    def ServerFeaturesQuery(self, variables):
        return {"serverInfo": {"features": []}}

    def CreateRunFiles(self, variables):
        files = [{"name": name, "uploadUrl": f"{self.url}/upload"} for name in variables["files"]]
        return {"createRunFiles": {"runID": variables["run"], "uploadHeaders": [], "files": files}}

    def RunHistoryKeys(self, variables):
        return {"project": {"run": self.node(variables["name"])}}

    def RunParquetHistory(self, variables):
        live = [{"_step": row["_step"]} for row in self.runs[variables["runName"]]["history"]]
        return {"project": {"run": {"parquetHistory": {"parquetUrls": [], "liveData": live}}}}

    def HistoryPage(self, variables):
        self.history_pages += 1
        rows = self.runs[variables["run"]]["history"][variables["minStep"] : variables["maxStep"]]
        return {"project": {"run": {"history": [json.dumps(row) for row in rows]}}}
