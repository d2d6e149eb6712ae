//! Crontabs.

use std::fs;

use super::{assert_has, import, try_import, written};
use crate::harness::{Cluster, scratch};

const USERS: &str = r#"# m h  dom mon dow   command
MAILTO=ops@example.com
GREETING = " it's {{ me }} $HOME "

# Copies the database.
#   Ask before you change it.
30 2 * * 1-5	cd /tmp && /usr/bin/env X=1 true >> /dev/null 2>&1

CRON_TZ=Europe/Berlin
#15 * * * * old.sh
@daily printf '[\%s]\n' "$GREETING" "$PWD" 50\% > "$OUT"; false; cat >> "$OUT"%one%two\%
GREETING=later
@reboot daemon.sh
*/90 * * * * daemon.sh
"#;

#[test]
fn each_entry_becomes_a_workflow_that_does_what_cron_did() {
    let cluster = Cluster::new();
    let (_master, _host) = (cluster.master(0), cluster.worker("w1"));
    let (home, out) = (cluster.path(""), cluster.path("printed"));
    let saved_on_windows =
        format!("\u{feff}OUT={}\nHOME=/tmp\n{USERS}", out.display()).replace('\n', "\r\n");
    let report = import(&home, "crontab", &saved_on_windows, &["--timezone", "Asia/Tokyo"]);
    assert_has(
        &report,
        &[
            "Workflows: true, printf, daemon, daemon-2.",
            "daemon/job: @reboot",
            "daemon-2/job: its schedule",
        ],
    );
    assert_has(
        &report,
        &["ops@example.com", "line 12 is commented out", "read as a user's crontab"],
    );
    assert_has(
        &written(&home, "true.yaml"),
        &[
            "description: |-\n  Copies the database.\n  Ask before you change it.\n",
            "cron: \"30 2 * * 1-5\"\n  timezone: Asia/Tokyo\n  catchup: none\n  overlap: allow\n",
        ],
    );
    assert_has(&written(&home, "printf.yaml"), &["cron: \"@daily\"\n  timezone: Europe/Berlin"]);

    assert_eq!(cluster.remora(&["apply", "out"]).ok().matches("disabled").count(), 2);
    cluster.trigger("true").ends("succeeded");
    cluster.trigger("daemon").ends("failed");
    cluster.trigger("printf").ends("succeeded");
    assert_eq!(
        fs::read_to_string(out).unwrap(),
        "[ it's {{ me }} $HOME ]\n[/tmp]\n[50%]\none\ntwo%\n"
    );
}

#[test]
fn a_system_crontab_names_a_user_in_each_entry() {
    let text =
        "17 * * * * root cd / && run-parts /etc/cron.hourly\n0 4 * * * etl python3 /opt/load.py\n";
    let home = scratch();
    let report = import(home.path(), "crontab", text, &[]);
    assert_has(
        &report,
        &["read as a system crontab", "load: a worker with --run-as etl", "read in UTC"],
    );
    assert_has(&written(home.path(), "load.yaml"), &["-c 'python3 /opt/load.py'", "run_as: etl"]);
    assert!(!written(home.path(), "run-parts.yaml").contains("run_as"));

    let text = "0 4 * * * etl /opt/load.sh";
    for (format, name, command) in
        [("user", "etl.yaml", "'etl /opt/load.sh'"), ("system", "load.yaml", "-c /opt/load.sh")]
    {
        let home = scratch();
        import(home.path(), "crontab", text, &["--format", format]);
        assert_has(&written(home.path(), name), &[command]);
    }
}

#[test]
fn a_heading_tells_the_format_whatever_ends_the_lines() {
    let home = scratch();
    let text = "# m h dom mon dow user  command\r0 1 * * * etl /bin/a\r0 2 * * * etl /bin/b\r";
    import(home.path(), "crontab", text, &[]);
    assert_has(&written(home.path(), "b.yaml"), &["0 2 * * *", "run_as: etl"]);
}

#[test]
fn what_is_no_crontab_is_refused_with_its_cause() {
    let home = scratch();
    try_import(home.path(), "crontab", "# nothing\n", &[]).fails(2, &["no entries"]);
    try_import(home.path(), "crontab", "@daily a\n0 4 * * a.sh\n", &[]).fails(2, &["line 2"]);
    try_import(home.path(), "crontab", "@daily\u{a0}a", &[]).fails(2, &["no-break space"]);
    try_import(home.path(), "crontab", "@daily a", &["--timezone", "Mars"]).fails(2, &["Mars"]);
}

#[test]
fn any_command_gives_files_that_validate() {
    const SOUP: [&str; 20] = [
        "%", "\\", "\\%", "'", "\"", " ", "\t", "a", "/", ".", "=", "{{", "#", ":", "é", "\r",
        "\u{0}", "END", "&", "-",
    ];
    let mut random = fastrand::Rng::with_seed(8);
    let mut text =
        || String::from_iter((0..random.usize(..9)).map(|_| random.choice(SOUP).unwrap()));
    let crontab = String::from_iter(
        (0..300).map(|_| format!("V={}\n#{}\n@daily x{}\n", text(), text(), text())),
    );
    let home = scratch();
    import(home.path(), "crontab", &crontab, &[]);
    assert_eq!(fs::read_dir(home.path().join("out")).unwrap().count(), 303);
}

#[test]
fn an_emoji_leaves_nothing_invisible_in_a_name() {
    let home = scratch();
    let entry = "@daily load👩\u{200d}💻✔\u{fe0f}all\n";
    assert_has(&import(home.path(), "crontab", entry, &[]), &["Workflows: load-all."]);
}
