//! The page as the real Prometheus reads it.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use harness::{Child, Need, Run, Scratch, Target, paths, require};
use serde_json::Value;

use super::{CALLS, Server, get, loopback_address_after};

const WORKLOAD: &str = r#"local process = require 'process'
    local function slow() process.sleep(0.1) end
    local function quick() end
    local function late() for _ = 1, 9 do process.sleep(0.1) process.receive() process.send(1, 0) end end
    local long = ('long'):rep(300)
    local names = { 'a"} 1\nforged{b="', 'back\\slash', '\27[2J<b>;', '\255', '\\xff', long .. 1, long .. 2 }
    gate()
    for _ = 1, 9 do slow() end
    for _ = 1, 1009 do quick() end
    for _, name in ipairs(names) do load('local function other() end other()', '=' .. name)() end
    local receiver = process.spawn(late)
    for _ = 1, 9 do process.send(receiver, 0) end
    process.join(receiver) collectgarbage() gate()"#;

struct Prometheus {
    child: Child,
    address: String,
    _scratch: Scratch,
}

impl Prometheus {
    fn start(server: &Server) -> Self {
        let scratch = Scratch::new();
        let configuration = format!(
            "scrape_configs: [{{job_name: vmtrace, scrape_interval: 1s, \
             static_configs: [{{targets: ['{}']}}]}}]",
            server.address
        );
        scratch.write("prometheus.yml", configuration);
        let mut command = Command::new(paths::unpacked("prometheus"));
        command.current_dir(scratch.path()).args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            "--web.listen-address=127.0.0.1:0",
        ]);
        let mut child = command.start();
        child.wait_for_stderr("TLS is disabled");
        let address = loopback_address_after(&child.stderr(), r#""Listening on" address="#);
        Self { child, address, _scratch: scratch }
    }

    /// Waits until the query has a result.
    #[track_caller]
    fn query(&mut self, expression: &str) -> Vec<Value> {
        let encoded: String = expression.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let (address, mut results) = (&self.address, Vec::new());
        self.child.wait_until(expression, |_| {
            let body = get(address, &format!("/api/v1/query?query={encoded}"));
            let answer: Value = serde_json::from_str(&body.unwrap_or("{}".into())).unwrap();
            results = answer["data"]["result"].as_array().cloned().unwrap_or_default();
            !results.is_empty()
        });
        results
    }

    #[track_caller]
    fn number(&mut self, expression: &str) -> f64 {
        self.query(expression)[0]["value"][1].as_str().unwrap().parse().unwrap()
    }
}

fn promtool() -> Command {
    Command::new(paths::unpacked("prometheus").with_file_name("promtool"))
}

#[test]
fn a_real_scrape_gives_planted_latencies_and_keeps_hostile_names_apart() {
    require!(Need::Bpf, Need::Prometheus);
    let mut target = Target::start(WORKLOAD);
    let server = Server::start(&["-p", &target.pid().to_string()]);
    promtool().args(["check", "metrics"]).run_with_input(server.scrape().0).success();
    target.advance();
    promtool().args(["check", "metrics"]).run_with_input(server.scrape().0).success();

    let mut prometheus = Prometheus::start(&server);
    assert_eq!(prometheus.number(&format!("{CALLS}_count{{name='quick'}}")), 1009.0);
    let mut median = |metric: &str, name: &str| {
        prometheus.number(&format!("histogram_quantile(0.5, {metric}_bucket{{name='{name}'}})"))
    };
    // The planted medians are 0.1 s and 0.5 s. A busy machine can only add to them.
    let (slow, quick) = (median(CALLS, "slow"), median(CALLS, "quick"));
    assert!((0.067..0.54).contains(&slow) && quick < 0.001, "{slow} {quick}");
    let message = median("vmtrace_message_latency_seconds", "late");
    assert!((0.26..4.3).contains(&message), "{message}");
    let total = prometheus.number(&format!("{CALLS}_sum{{name='slow'}}"));
    assert!((0.89..9.0).contains(&total), "{total}");

    let hostile = prometheus.query(&format!("{CALLS}_count{{name='other',line!=''}} == 1"));
    let files = BTreeSet::from_iter(hostile.iter().flat_map(|one| one["metric"]["file"].as_str()));
    for file in [r#"a"} 1\x0aforged{b=""#, r"back\x5cslash", r"\x1b[2J<b>;", r"\xff", r"\x5cxff"] {
        assert!(files.contains(file), "no {file} in {files:#?}");
    }
    assert_eq!(files.len(), 7, "{files:#?}");
    assert_eq!(prometheus.number(&format!("{CALLS}_count{{name='other',line=''}}")), 0.0);
}

#[test]
fn the_queries_of_the_docs_are_valid_and_every_metric_is_described() {
    require!(Need::Bpf, Need::Prometheus);
    let docs = fs::read_to_string(paths::root().join("docs/prometheus.md")).unwrap();
    let target = Target::start("gate()");
    let page = Server::start(&["-p", &target.pid().to_string(), "-f", "f"]).scrape().0;
    let types = page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    let described = docs.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let described = described.filter(|name| name.starts_with("vmtrace_"));
    assert_eq!(BTreeSet::from_iter(types), BTreeSet::from_iter(described));

    let block = docs.split("```promql\n").nth(1).unwrap().split("```").next().unwrap();
    let rules: Vec<_> = (block.split("\n\n").enumerate())
        .map(|(index, query)| serde_json::json!({"record": format!("q{index}"), "expr": query}))
        .collect();
    let scratch = Scratch::new();
    let groups = serde_json::json!({"groups": [{"name": "docs", "rules": rules}]});
    let file = scratch.write("rules.yml", groups.to_string());
    promtool().args(["check", "rules"]).arg(file).run().success().stdout_has("6 rules found");
}
