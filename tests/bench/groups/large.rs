//! Large programs with flat profiles: two compilers, each on its own source, and a chat server.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;

use harness::{Child, Need, Run, lua_command, paths};

use crate::Bench;
use crate::contest::{self, Case};
use crate::measure::{cpu_nanoseconds, program, sample};
use crate::report::Goal;

/// Each compiler's name, the variable that names its checkout, and where that comes from.
const COMPILERS: [[&str; 3]; 2] = [
    ["teal", "TEAL_DIR", "github.com/teal-language/tl, tag v0.24.8"],
    ["fennel", "FENNEL_DIR", "github.com/bakpakin/Fennel, tag 1.5.3"],
];

const CLIENTS: &str = "100";
const ROUNDS: &str = "15";

pub fn run(bench: &mut Bench) {
    let mut cases = Vec::new();
    for [name, variable, source] in COMPILERS {
        match paths::from_variable(variable) {
            Some(folder) => cases.push(Case::new(name, move |lua| {
                lua.arg(program(&format!("{name}.lua"))).arg(&folder);
            })),
            None => {
                bench.report.skipped(name, &format!("set {variable} to a checkout of {source}"))
            }
        }
    }
    if bench.report.has("large", &[Need::ReferenceLua]) {
        let outcomes = contest::hold(bench, &cases);
        contest::judge(bench, &outcomes, 1.7);
    }
    let needs = [Need::Prosody, Need::LuaModule("socket"), Need::LuaModule("lfs")];
    if bench.wants("prosody") && bench.report.has("large/prosody", &needs) {
        prosody(bench);
    }
}

/// The two servers take turns under the same load, and each one's cheapest turn counts.
fn prosody(bench: &mut Bench) {
    let servers = [paths::reference_lua(), paths::binary("vmlua")].map(|lua| start_prosody(&lua));
    let mut best = [f64::INFINITY; 2];
    for _ in 0..bench.runs {
        for ((server, port), best) in servers.iter().zip(&mut best) {
            let before = cpu_nanoseconds(server.pid());
            let mut clients = lua_command(paths::reference_lua());
            sample(clients.arg(program("xmpp_load.lua")).args([
                &port.to_string(),
                CLIENTS,
                ROUNDS,
            ]));
            *best = best.min((cpu_nanoseconds(server.pid()) - before) / 1e9);
        }
    }
    let [theirs, ours] = servers.map(|(server, _)| server.resident_kilobytes() as f64 / 1e3);
    println!(
        "Prosody: {:.3} s and {ours:.1} MB against {:.3} s and {theirs:.1} MB",
        best[1], best[0]
    );
    bench.report.target("Prosody's work for its CPU", best[0] / best[1], "x", Goal::AtLeast(2.0));
}

fn start_prosody(lua: &Path) -> (Child, u16) {
    let free = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|socket| socket.local_addr());
    let address = free.expect("loopback has a free port");
    let mut command = lua_command(paths::unpacked("prosody"));
    command.arg(lua).args(["-F", "--config"]).arg(program("prosody.cfg.lua"));
    let mut server = command.env("PROSODY_PORT", address.port().to_string()).start();
    server.wait_until("its port", |_| TcpStream::connect(address).is_ok());
    (server, address.port())
}
