//! The flame graph in a browser, and the snapshot in DevTools' own loader.

use harness::{Child, Need, Run, Scratch, Target, require, under};
use serde_json::{Value, json};

use super::{assert_within, heap_of, look, number};
use crate::profile_formats::{browse, chromium};

/// `sessions` has three quarters of the heap, and a hostile key the rest.
const SOURCE: &str = r#"local Session = { __name = 'Session' }
    sessions = {}
    for i = 1, 3000 do sessions[i] = setmetatable({ body = ('x'):rep(2000) .. i }, Session) end
    other = { ['<script>document.body.remove()</script>;"\255\n'] = ('y'):rep(2100000) }
    gate()"#;

/// The module with which the Memory panel loads and analyses a snapshot.
const WORKER: &str =
    "devtools://devtools/bundled/entrypoints/heap_snapshot_worker/heap_snapshot_worker.js";

/// Loads `text` as the panel does, and sums up what the panel would show.
const SUMMARISE: &str = "async (url, text) => {
    const { HeapSnapshot, HeapSnapshotLoader } = await import(url);
    const problems = [], channel = new MessageChannel();
    const sendEvent = (name, data) => name != 'ProgressUpdate' && problems.push([name, data]);
    const loader = new HeapSnapshotLoader.HeapSnapshotLoader({ sendEvent });
    new HeapSnapshot.SecondaryInitManager(channel.port2);
    loader.write(text);
    loader.close();
    const snapshot = await loader.buildSnapshot(channel.port1), retained = {};
    for (const nodes = snapshot.allNodes(); nodes.hasNext(); nodes.next())
        for (const edges = nodes.item().edges(); edges.hasNext(); edges.next())
            if (edges.item().type() == 'property')
                retained[edges.item().name()] =
                    Math.max(retained[edges.item().name()] || 0, edges.item().node().retainedSize());
    const sessions = Object.values(snapshot.aggregatesWithFilter({})).find(it => it.name == 'Session');
    return { problems, retained, total: snapshot.totalSize, sessions: sessions.count };
}";

/// A browser that takes commands on its standard input, and answers on its standard output.
struct DevTools {
    browser: Child,
    calls: u64,
}

impl DevTools {
    fn start(scratch: &Scratch) -> Self {
        let shell = ["sh", "-c", r#"exec "$@" --remote-debugging-pipe 3<&0 4>&1"#, "sh"];
        Self { browser: under(&shell, &chromium(scratch)).start(), calls: 0 }
    }

    fn call(&mut self, mut request: Value) -> Value {
        self.calls += 1;
        request["id"] = self.calls.into();
        self.browser.write(format!("{request}\0"));
        let mut answer = None;
        self.browser.wait_until("an answer", |browser| {
            let output = browser.stdout();
            let mut messages = output.split('\0').flat_map(serde_json::from_str::<Value>);
            answer = messages.find(|message| message["id"] == request["id"]);
            answer.is_some()
        });
        answer.unwrap()["result"].take()
    }

    /// Evaluates an expression in a page at `url`.
    fn evaluate(&mut self, url: &str, expression: &str) -> Value {
        let page = self.call(json!({ "method": "Target.createTarget", "params": { "url": url } }));
        let params = json!({ "targetId": page["targetId"], "flatten": true });
        let session = self.call(json!({ "method": "Target.attachToTarget", "params": params }));
        let mut evaluate = |expression: &str| {
            let params =
                json!({ "expression": expression, "awaitPromise": true, "returnByValue": true });
            let session = &session["sessionId"];
            self.call(
                json!({ "method": "Runtime.evaluate", "params": params, "sessionId": session }),
            )
        };
        let pause = "new Promise(done => setTimeout(() => done(location.href), 50))";
        assert!((0..1000).any(|_| evaluate(pause)["result"]["value"] == url), "{url} did not open");
        let answer = evaluate(expression);
        assert!(answer["exceptionDetails"].is_null(), "{answer:#}");
        answer["result"]["value"].clone()
    }
}

#[test]
fn devtools_loads_the_snapshot_and_agrees_on_what_is_retained() {
    require!(Need::Program("chromium"));
    let target = Target::start(SOURCE);
    let (report, text) = (look(target.pid()), heap_of(target.pid(), &["--format", "heapsnapshot"]));
    let expression = format!("({SUMMARISE})({}, {})", json!(WORKER), json!(text.stdout));
    let seen = DevTools::start(target.scratch()).evaluate(WORKER, &expression);
    assert_eq!(seen["problems"], json!([]));
    assert_eq!(seen["total"], report["total_bytes"]);
    assert_eq!(seen["sessions"], 3000);
    let sessions = &report["holders"][0];
    assert_eq!(sessions["path"], "sessions");
    assert_within(0.1, number(&seen["retained"]["sessions"]), number(&sessions["retained_bytes"]));
    let mut retained = seen["retained"].as_object().unwrap().iter();
    let (_, hostile) = retained.find(|(name, _)| name.starts_with("<script>")).expect("the key");
    assert_within(1.0, number(hostile), 2.1e6);
}

#[test]
fn a_browser_draws_and_searches_the_flame_graph() {
    require!(Need::Program("chromium"));
    let target = Target::start(SOURCE);
    let graph =
        target.scratch().write("heap.svg", heap_of(target.pid(), &["--format", "svg"]).stdout);
    let page = browse(target.scratch(), &graph, "?s=sessions");
    assert!(!page.contains("parsererror") && page.contains("&lt;script&gt;document"), "{page}");
    let matched = page.rsplit_once(">Matched: ").expect("a search").1;
    assert_within(4.0, matched.split('%').next().unwrap().parse().unwrap(), 75.0);
}
