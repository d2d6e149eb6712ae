//! A proxy in front of PostgreSQL that knows enough of the wire protocol to fail at a commit,
//! and to count what a transaction asks for.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use crate::harness::{Cluster, Process, free_address, until};

/// Where a connection drops. The client learns of it at once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut {
    BeforeCommit,
    AfterCommit,
    /// The commit reaches the server a while later.
    WithCommitInFlight,
}

/// In the commit that begins an attempt, and in any other that changes it while its process is held.
pub const ASSIGNED: &str = r#""process":{"held":"#;
/// In the commit of a process's end.
pub const ENDED: &str = r#""process":{"ended":"#;

const TIME_IN_FLIGHT: Duration = Duration::from_secs(2);

#[derive(Default)]
struct State {
    /// The next transaction that binds this text is cut.
    trap: Option<(Cut, &'static str)>,
    /// Where new connections go, in place of the cluster's database.
    moved_to: Option<SocketAddr>,
    is_black_hole: bool,
    accepted: u64,
    /// The connections up to this number pass nothing on, ever again.
    last_silenced: u64,
    commits: Vec<Commit>,
    /// For each text that is being counted, how many statements have bound it.
    counts: BTreeMap<String, usize>,
}

/// What a transaction has sent, from BEGIN to COMMIT.
#[derive(Clone, Debug, Default)]
pub struct Commit {
    pub round_trips: usize,
    pub statements: usize,
    /// Its statements' arguments.
    pub bound: String,
    /// For a batch, the statements that its writer has sent since the COMMIT before.
    pub reads_before: Option<usize>,
}

pub struct Proxy {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    pub fn to(cluster: &Cluster) -> Self {
        let proxy = Self { address: free_address(), state: Arc::default() };
        let listener = TcpListener::bind(proxy.address).unwrap();
        let (state, postgres) = (Arc::downgrade(&proxy.state), cluster.postgres.address);
        thread::spawn(move || accept(&listener, &state, postgres));
        proxy
    }

    /// Starts a master that reaches the database through this proxy.
    pub fn master(&self, cluster: &Cluster, index: usize) -> Process {
        cluster.start_master(index, &mut self.master_command(cluster, index))
    }

    pub fn master_command(&self, cluster: &Cluster, index: usize) -> std::process::Command {
        let database = &cluster.postgres.database;
        let url = format!("postgres://remora@{}/{database}?sslmode=disable", self.address);
        let mut command = cluster.master_command(index);
        command.env("REMORA_DATABASE_URL", url);
        command
    }

    /// Cuts the next transaction that binds `text`, which `cause` must bring about.
    #[track_caller]
    pub fn cut<T>(&self, cut: Cut, text: &'static str, cause: impl FnOnce() -> T) -> T {
        self.state.lock().unwrap().trap = Some((cut, text));
        let result = cause();
        until(&format!("a commit of {text}"), || self.state.lock().unwrap().trap.is_none());
        result
    }

    /// Silences every connection for good, and those that are made until [`Self::mend`].
    pub fn black_hole(&self) {
        let mut state = self.state.lock().unwrap();
        (state.is_black_hole, state.last_silenced) = (true, state.accepted);
    }

    /// The transactions that have bound this text.
    pub fn commits_of(&self, text: &str) -> Vec<Commit> {
        let commits = &self.state.lock().unwrap().commits;
        commits.iter().filter(|commit| commit.bound.contains(text)).cloned().collect()
    }

    pub fn forget_commits(&self) {
        self.state.lock().unwrap().commits.clear();
    }

    /// How many statements have bound this text since the first call for it.
    pub fn statements_with(&self, text: &str) -> usize {
        *self.state.lock().unwrap().counts.entry(text.to_owned()).or_default()
    }

    /// As a name or a floating address moves: the connections that are open stay where they are.
    pub fn move_to(&self, server: SocketAddr) {
        self.state.lock().unwrap().moved_to = Some(server);
    }

    pub fn mend(&self) {
        self.state.lock().unwrap().is_black_hole = false;
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state = Arc::default();
        // Wakes the listener, which finds the state gone.
        _ = TcpStream::connect(self.address);
    }
}

fn accept(listener: &TcpListener, state: &Weak<Mutex<State>>, postgres: SocketAddr) {
    for client in listener.incoming().flatten() {
        let Some(shared) = state.upgrade() else { return };
        let target = shared.lock().unwrap().moved_to.unwrap_or(postgres);
        let Ok(server) = TcpStream::connect(target) else { continue };
        let mut locked = shared.lock().unwrap();
        locked.accepted += 1;
        if locked.is_black_hole {
            locked.last_silenced = locked.accepted;
        }
        _ = (client.set_nodelay(true), server.set_nodelay(true));
        let requests =
            Arc::new(Connection { number: locked.accepted, client, server, state: state.clone() });
        let replies = requests.clone();
        thread::spawn(move || {
            _ = requests.pass_requests();
            _ = requests.server.shutdown(Shutdown::Write);
        });
        thread::spawn(move || {
            _ = replies.pass_replies();
            if !replies.is_silent() {
                _ = replies.client.shutdown(Shutdown::Both);
            }
        });
    }
}

enum Statement {
    Begin,
    Commit,
    Rollback,
    Other { arguments: String },
}

/// What a message executes. A pipeline has a line for each statement, beside those that prepare them.
fn statements_in(kind: u8, body: &str) -> Vec<Statement> {
    let statement = |line: &str| match line.split([' ', ';', '\0']).next()? {
        "BEGIN" => Some(Statement::Begin),
        "COMMIT" => Some(Statement::Commit),
        "ROLLBACK" => Some(Statement::Rollback),
        // Without the escapes of its literals.
        "EXECUTE" => Some(Statement::Other { arguments: line.replace('\\', "") }),
        _ => None,
    };
    match kind {
        b'B' => vec![Statement::Other { arguments: body.to_owned() }],
        b'Q' => body.lines().filter_map(statement).collect(),
        _ => Vec::new(),
    }
}

struct Connection {
    number: u64,
    client: TcpStream,
    server: TcpStream,
    state: Weak<Mutex<State>>,
}

impl Connection {
    fn with_state<T>(&self, look: impl FnOnce(&mut State) -> Option<T>) -> Option<T> {
        look(&mut self.state.upgrade()?.lock().unwrap())
    }

    fn is_silent(&self) -> bool {
        self.with_state(|state| Some(self.number <= state.last_silenced)).unwrap_or(false)
    }

    fn pass(&self, bytes: &[u8], mut to: &TcpStream) -> io::Result<()> {
        if self.is_silent() { Ok(()) } else { to.write_all(bytes) }
    }

    fn pass_replies(&self) -> io::Result<()> {
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = (&self.server).read(&mut buffer)? {
            self.pass(&buffer[..length], &self.client)?;
        }
        Ok(())
    }

    fn pass_requests(&self) -> io::Result<()> {
        // The start-up message alone has no type byte.
        self.pass(&self.read_message(0)?, &self.server)?;
        let (mut in_transaction, mut is_trapped) = (false, false);
        let (mut request, mut commit) = (Vec::new(), Commit::default());
        loop {
            let message = self.read_message(1)?;
            let (kind, body) = (message[0], String::from_utf8_lossy(&message[5..]));
            request.extend(&message);
            let statements = statements_in(kind, &body);
            self.count(&mut commit, kind, &statements);
            // Outside a transaction, Sync is what commits a statement.
            let mut commits = kind == b'S' && !in_transaction;
            let trap = self.with_state(|state| state.trap);
            for statement in &statements {
                match statement {
                    Statement::Begin => (in_transaction, is_trapped) = (true, false),
                    Statement::Commit => (in_transaction, commits) = (false, true),
                    Statement::Rollback => (in_transaction, is_trapped) = (false, false),
                    Statement::Other { arguments } => {
                        is_trapped |= trap.is_some_and(|(_, text)| arguments.contains(text));
                    }
                }
            }
            if commits
                && std::mem::take(&mut is_trapped)
                && let Some((cut, _)) = self.with_state(|state| state.trap.take())
            {
                self.client.shutdown(Shutdown::Both)?;
                match cut {
                    Cut::BeforeCommit => return Ok(()),
                    Cut::AfterCommit => {}
                    Cut::WithCommitInFlight => thread::sleep(TIME_IN_FLIGHT),
                }
                return self.pass(&request, &self.server);
            }
            // Parse, Bind, Describe, Execute and Close travel with their Sync, as in one packet.
            if !b"PBDEC".contains(&kind) {
                self.pass(&std::mem::take(&mut request), &self.server)?;
            }
        }
    }

    fn count(&self, commit: &mut Commit, kind: u8, statements: &[Statement]) {
        // Only a batch begins with a pipeline.
        if let [Statement::Begin, rest @ ..] = statements {
            let reads_before = (!rest.is_empty()).then_some(commit.statements);
            *commit = Commit { reads_before, ..Commit::default() };
        }
        commit.round_trips += usize::from(b"QS".contains(&kind));
        commit.statements += statements.len();
        self.with_state(|state| {
            for statement in statements {
                match statement {
                    Statement::Other { arguments } => {
                        commit.bound += arguments;
                        for (text, count) in &mut state.counts {
                            *count += usize::from(arguments.contains(text));
                        }
                    }
                    Statement::Commit => state.commits.push(std::mem::take(commit)),
                    Statement::Begin | Statement::Rollback => {}
                }
            }
            Some(())
        });
    }

    /// A message is `prefix` bytes, then a length that counts itself, then the rest.
    fn read_message(&self, prefix: usize) -> io::Result<Vec<u8>> {
        let mut message = vec![0; prefix + 4];
        (&self.client).read_exact(&mut message)?;
        let length = u32::from_be_bytes(message[prefix..].try_into().unwrap());
        message.resize(prefix + length as usize, 0);
        (&self.client).read_exact(&mut message[prefix + 4..])?;
        Ok(message)
    }
}
