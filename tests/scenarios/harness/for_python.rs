//! Lends the harness to the Python tests in `tests/tools`, so that all tests start clusters one way.
//!
//! `tests/tools/clusters.py` starts [`serve`] with a socket as its stdin, and sends one JSON request a
//! line. It has one cluster at a time. However pytest ends, the socket closes and the cluster goes.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::thread;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Cluster, Host, Process, end_tasks};

#[derive(Deserialize)]
#[serde(tag = "request", rename_all = "snake_case")]
enum Request {
    Open {
        masters: Option<usize>,
    },
    StartMaster {
        #[serde(default)]
        index: usize,
        flags: Vec<String>,
        env: BTreeMap<String, String>,
    },
    KillMaster {
        #[serde(default)]
        index: usize,
    },
    StartWorker {
        host: String,
        flags: Vec<String>,
        has_ssh: bool,
    },
    KillWorker {
        host: String,
    },
    KillSshd {
        host: String,
    },
    KillTasks {
        host: String,
    },
    Sql {
        statement: String,
    },
    Close,
}

#[test]
#[ignore = "a server, which tests/tools/clusters.py starts"]
fn serve() {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned().unwrap());
    socket.local_addr().expect("a socket as stdin");
    let mut requests = BufReader::new(&socket)
        .lines()
        .map_while(Result::ok)
        .map(|line| serde_json::from_str(&line).unwrap());
    while let Some(request) = requests.next() {
        // A thread for each cluster, so that a panic fails only the test that caused it.
        let has_panicked = match request {
            Request::Open { masters } => thread::scope(|scope| {
                scope.spawn(|| lend(&socket, masters.unwrap_or(1), &mut requests)).join().is_err()
            }),
            _ => false,
        };
        reply(&socket, &json!({ "failed": has_panicked }));
    }
}

/// Carries out requests on a new cluster, until it is closed.
fn lend(socket: &UnixStream, master_count: usize, requests: &mut impl Iterator<Item = Request>) {
    let cluster = Cluster::with_room_for(master_count);
    let mut masters: BTreeMap<usize, Process> = BTreeMap::new();
    let mut hosts: BTreeMap<String, Host> = BTreeMap::new();
    let about = json!({
        "binary": env!("CARGO_BIN_EXE_remora"),
        "folder": cluster.marks.dir,
        "master_log": cluster.path("master0.log"),
        "token": cluster.admin_token,
        "url": cluster.url(0),
        "urls": Vec::from_iter((0..master_count).map(|index| cluster.url(index))),
    });
    reply(socket, &about);
    for request in requests {
        match request {
            Request::StartMaster { index, flags, env } => {
                let mut command = cluster.master_command(index);
                masters.insert(index, cluster.start_master(index, command.args(flags).envs(env)));
            }
            Request::KillMaster { index } => {
                drop(masters.remove(&index).expect("the master was started"))
            }
            Request::StartWorker { host, flags, has_ssh } => {
                let host = hosts.entry(host).or_insert_with_key(|name| cluster.host(name));
                let mut command = cluster.worker_command(host);
                if !has_ssh {
                    command.env_remove("REMORA_SSH").env_remove("REMORA_SSH_HOST_KEY");
                }
                cluster.start_worker_with(host, command.args(flags));
            }
            Request::KillWorker { host } => hosts.get_mut(&host).unwrap().kill_worker(),
            Request::KillSshd { host } => hosts.get_mut(&host).unwrap().sshd = None,
            Request::KillTasks { host } => end_tasks(&hosts[&host].data_dir()),
            Request::Sql { statement } => _ = cluster.postgres.query(&statement),
            Request::Open { .. } => panic!("a cluster is open already"),
            Request::Close => return,
        }
        reply(socket, &json!({}));
    }
}

fn reply(mut socket: &UnixStream, reply: &Value) {
    // If pytest has gone, the next read ends the server.
    _ = writeln!(socket, "{reply}");
}
