//! The database as sites run it: switchovers, lists of hosts, PgBouncer, and a server that answers
//! and cannot write.

use std::fs;
use std::net::{SocketAddr, TcpStream};

use super::load::{Load, TASKS};
use super::proxy::Proxy;
use super::{GATED, QUICK, worker_of};
use crate::harness::{
    Checkup, Cluster, Outcome, Postgres, Process, free_address, get, program, until,
};

fn master_at(cluster: &Cluster, index: usize, url: &str) -> Process {
    cluster.start_master(index, cluster.master_command(index).env("REMORA_DATABASE_URL", url))
}

fn url_of(servers: &[&Postgres]) -> String {
    let hosts = Vec::from_iter(servers.iter().map(|server| server.address.to_string()));
    format!("postgres://remora@{}/postgres?target_session_attrs=read-write", hosts.join(","))
}

#[track_caller]
fn until_readyz(cluster: &Cluster, status: u16, words: &str) {
    until(&format!("/readyz to say {words:?}"), || {
        let reply = get(&format!("{}/readyz", cluster.url(0)), None).unwrap();
        reply.status() == status && reply.text().unwrap().contains(words)
    });
}

fn hasty_doctor(cluster: &Cluster) -> Checkup {
    Checkup::of(cluster.remora(&["doctor", "--json", "--connect-timeout=1s"]))
}

/// As Debian installs it, but for its paths and its list of databases.
pub fn pgbouncer(cluster: &Cluster, settings: &str) -> (Process, String) {
    let (address, server): (SocketAddr, _) = (free_address(), cluster.postgres.address);
    let config = format!(
        "[databases]\npostgres = host={} port={}\n[pgbouncer]\nlisten_addr = {}\n\
         listen_port = {}\nunix_socket_dir =\nauth_type = md5\nauth_file = users\n{settings}\n",
        server.ip(),
        server.port(),
        address.ip(),
        address.port(),
    );
    cluster.write("postgres/pgbouncer.ini", config);
    cluster.write("postgres/users", "\"remora\" \"word\"\n");
    let mut command = cluster.postgres.as_owner(program("pgbouncer"));
    let process = Process::start(command.arg("pgbouncer.ini"), cluster.path("pgbouncer.log"));
    until("PgBouncer to listen", || TcpStream::connect(address).is_ok());
    (process, format!("postgres://remora:word@{address}/postgres"))
}

#[test]
fn a_pooler_that_shares_sessions_is_refused_by_name() {
    let cluster = Cluster::with_own_server(1);
    for settings in [
        "pool_mode = transaction",
        "pool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 2",
        "pool_mode = statement",
    ] {
        let (_pooler, url) = pgbouncer(&cluster, settings);
        Outcome::of(cluster.master_command(0).env("REMORA_DATABASE_URL", url))
            .fails(2, &["transaction or statement mode", "pool_mode = session"]);
    }
}

#[test]
fn a_read_only_database_is_called_so_and_nothing_is_lost_to_it() {
    let cluster = Cluster::with_own_server(1);
    let master = cluster.master(0);
    let _host = cluster.worker("w1");
    let run = cluster.start("job", GATED);
    cluster.marks.started("work", 1);
    let set = |value: &str| {
        cluster
            .postgres
            .query(&format!("alter system set default_transaction_read_only = {value}"));
        cluster.postgres.query("select pg_reload_conf()");
    };

    set("on");
    until_readyz(&cluster, 503, "read-only");
    master.until_logged("the database takes no writes");
    let checkup = hasty_doctor(&cluster);
    checkup.has("database", "failed", &["read-only", "default_transaction_read_only"]);
    assert_eq!(checkup.code, Some(1));
    cluster.marks.open("work");

    set("off");
    until_readyz(&cluster, 200, "ok");
    run.ends("succeeded");
    cluster.marks.assert_finished_once("work", 1);
}

#[test]
fn a_master_waits_for_a_primary_and_doctor_names_a_second_one() {
    let cluster = Cluster::with_own_server(1);
    let standby = cluster.standby("standby");
    let mut command = cluster.master_command(0);
    command.env("REMORA_DATABASE_URL", standby.url());
    Process::start(&mut command, cluster.path("waiting.log")).until_logged("is read-only");

    let _master = master_at(&cluster, 0, &url_of(&[&standby, &cluster.postgres]));
    let second = |checkup: Checkup| checkup.lines("database").concat().contains("second server");
    assert!(!second(cluster.doctor()));
    standby.promote();
    cluster.doctor().has("database", "failed", &["second server", &standby.address.to_string()]);
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn nothing_is_ordered_from_an_old_primary_that_is_back_as_a_standby() {
        let mut cluster = Cluster::with_own_server(1);
        let standby = cluster.standby("standby");
        let address = Proxy::to(&cluster);
        let master = address.master(&cluster, 0);
        let _hosts = ["w1", "w2"].map(|name| worker_of(&cluster, 0, name, "4"));
        let load = Load::start(&cluster);
        Load::until_done(&cluster, TASKS / 4);

        cluster.postgres.stop();
        standby.promote();
        cluster.postgres.start_as_standby();
        // The master has had sessions on it before the address moves.
        until_readyz(&cluster, 503, "read-only");
        address.move_to(standby.address);

        load.finish(&cluster);
        assert!(!master.log().contains("back in time"), "{}", master.log());
    }

    #[test]
    #[ignore = "slow"]
    fn masters_with_a_list_of_hosts_follow_a_switchover_and_the_way_back() {
        let mut cluster = Cluster::with_own_server(2);
        let mut other = cluster.standby("other");
        let nobody = format!("@{},", free_address());
        let url = url_of(&[&other, &cluster.postgres]).replace('@', &nobody);
        let masters = [0, 1].map(|index| master_at(&cluster, index, &url));
        let _hosts = [(0, "w1"), (1, "w2")].map(|(at, name)| worker_of(&cluster, at, name, "2"));
        let load = Load::start(&cluster);

        for share in [1, 2] {
            Load::until_done(&cluster, share * TASKS / 4);
            cluster.postgres.stop();
            other.promote();
            cluster.postgres.follow(other.address);
            std::mem::swap(&mut cluster.postgres, &mut other);
            let news = format!("primary is now {}", cluster.postgres.address);
            masters.iter().for_each(|master| master.until_logged(&news));
        }
        load.finish(&cluster);
    }

    #[test]
    #[ignore = "slow"]
    fn two_busy_masters_fit_behind_pgbouncer_as_it_is_installed() {
        let cluster = Cluster::with_own_server(2);
        let (_pooler, url) = pgbouncer(&cluster, "");
        let masters = [0, 1].map(|index| master_at(&cluster, index, &url));
        let _hosts = [(0, "w1"), (1, "w2")].map(|(at, name)| worker_of(&cluster, at, name, "4"));
        let load = Load::start(&cluster);
        Load::until_done(&cluster, TASKS / 2);
        // More readers at once than a master has sessions, so that its pools are full.
        std::thread::scope(|scope| {
            for reader in 0..40 {
                let url = format!("{}/api/v1/runs", cluster.url(reader % 2));
                let token = &cluster.admin_token;
                scope.spawn(move || assert_eq!(get(&url, Some(token)).unwrap().status(), 200));
            }
        });

        cluster.remora(&["migrate", "--database-url", &url]).ok();
        load.finish(&cluster);
        masters.iter().for_each(|it| assert!(!it.log().contains("is away"), "{}", it.log()));
    }

    #[test]
    #[ignore = "slow"]
    fn a_full_disk_shows_in_readyz_and_doctor_until_there_is_room() {
        let mut cluster = Cluster::with_own_server(1);
        cluster.postgres.stop();
        let filler = cluster.postgres.start_on_small_disk().join("filler");
        let _master = cluster.master(0);
        let _host = cluster.worker("w1");
        cluster.apply("quick", QUICK);
        let run = cluster.start("job", GATED);
        cluster.marks.started("work", 1);
        until_readyz(&cluster, 200, "ok");
        let inbox = crate::days::inbox::Inbox::start();
        cluster.apply("routes", &crate::operations::alerts::routed_to(&inbox, "cluster"));

        // No work is asked of it, so the master has to find out for itself.
        let mut file = fs::File::create(&filler).unwrap();
        std::io::copy(&mut std::io::repeat(0), &mut file).unwrap_err();
        until_readyz(&cluster, 503, "disk is full");
        hasty_doctor(&cluster).has("database", "failed", &["disk is full", "make room"]);
        assert_eq!(inbox.post("the database's disk is full")["event"], "disk_full");
        cluster.marks.open("work");

        file.set_len(0).unwrap();
        until_readyz(&cluster, 200, "ok");
        run.ends("succeeded");
        cluster.marks.assert_finished_once("work", 1);
        cluster.trigger("quick").ends("succeeded");
        assert!(!cluster.doctor().lines("database").concat().contains("disk"));
        inbox.post("has room again");
        assert_eq!(inbox.posts().len(), 2);
    }
}
