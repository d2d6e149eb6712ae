//! Crontabs.

use std::fs;

use super::{assert_has, import, try_import, written};
use crate::harness::{Cluster, Outcome, remora, scratch};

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
61 * * * * daemon.sh
PATH=/opt/tools/bin
BASH_ENV=/no/such/file
my.name=1
REMORA_MODE=old
@daily echo "$PATH $BASH_ENV $REMORA_MODE" >> "$OUT"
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
            "Workflows: true, printf, daemon, daemon-2, echo.",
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

    assert_eq!(cluster.remora(&["apply", "out"]).ok().matches("disabled").count(), 3);
    cluster.trigger("true").ends("succeeded");
    cluster.trigger("daemon").ends("failed");
    cluster.trigger("printf").ends("succeeded");
    cluster.trigger("echo").ends("succeeded");
    assert_eq!(
        fs::read_to_string(out).unwrap(),
        "[ it's {{ me }} $HOME ]\n[/tmp]\n[50%]\none\ntwo%\n/opt/tools/bin /no/such/file old\n"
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
        &["read as a system crontab", "load: a worker with `--run-as etl`", "read in UTC"],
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
fn the_format_is_asked_for_unless_the_entries_settle_it() {
    for (entries, verdict) in [
        (&["python3 /app/sync.py"][..], "a user's"),
        (&["php /srv/artisan run", "rsync -a a b", "certbot renew"], "a user's"),
        (&["root -b -q plot.C"], "a user's"),
        (&["root -n /srv/a.sh", "ubuntu rotate"], "a system"),
        (&["www-data php /srv/cron.php"], "a system"),
        (&["ubuntu /srv/rotate.sh"], "`ubuntu` may be a user or a program"),
        (&["john.doe cd /srv && make"], "`john.doe` may be"),
        (&["node /app/job.js"], "`node` may be"),
        (&["certbot renew"], "`certbot` may be"),
        (&["/srv/a.sh", "deploy /srv/b.sh"], "in line 2, `deploy` may be"),
        (&["/srv/a.sh", "root /srv/b.sh"], "line 2 names a user, and line 1 does not"),
    ] {
        // In a source tree, neither of these paths says how the file is installed.
        for path in ["etc/crontab", "cron.d/jobs"] {
            let home = scratch();
            let file = home.path().join(path);
            fs::create_dir(file.parent().unwrap()).unwrap();
            fs::write(
                file,
                String::from_iter(entries.iter().map(|it| format!("0 4 * * * {it}\n"))),
            )
            .unwrap();
            let outcome =
                Outcome::of(remora(home.path()).args(["import", "crontab", path, "--out=out"]));
            if verdict.starts_with("a ") {
                outcome.ok();
                assert_has(
                    &written(home.path(), "REPORT.md"),
                    &[&format!("read as {verdict} crontab")],
                );
            } else {
                outcome.fails(2, &[verdict, "--format user", "--format system"]);
                assert!(!home.path().join("out").exists());
            }
        }
    }
}

/// `compare` reads the original fields by itself, so each case is checked twice.
#[test]
fn time_fields_mean_what_they_meant_to_that_cron() {
    let vixie = [
        ("15~45 2 * * *", "18 2 * * *"),
        ("0~59/20 ~ * * *", "11-59/20 11 * * *"),
        ("*/90 9-17/30 * * *", "0 9 * * *"),
        ("0 0 */40 * 1", "0 0 */31 * 1"),
        ("0 0 $ * *", "0 0 L * *"),
        ("0 0 * * fri-sun", "0 0 * * fri-sun"),
        ("@every_minute", "* * * * *"),
    ];
    let busybox = [
        ("5/15 22-2 * * *", "5 22-2 * * *"),
        ("0 0 */10 * 1", "0 0 10-31/10 * 1"),
        ("0 0 1 * 0-6", "0 0 1 * *"),
        ("0 0 1 * */2", "0 0 1 * 0-6/2"),
        ("0 0 29-3/2 * *", "0 0 29,31,1,3 * *"),
    ];
    let supercronic = [
        ("5/15 * * * *", "5/15 * * * *"),
        ("*/10 0 4 * * 1-5 *", "*/10 0 4 ? * MON,TUE,WED,THU,FRI"),
        ("0 4 1 1 * 2090", "0 0 4 1 1 ? 2090"),
        ("0 */5 * * * * *", "*/5 * * * *"),
    ];
    for (cron, cases) in
        [("vixie", &vixie[..]), ("busybox", &busybox), ("supercronic", &supercronic)]
    {
        let home = scratch();
        let entries = (0..).zip(cases).map(|(n, (when, _))| format!("{when} /srv/job{n}\n"));
        import(home.path(), "crontab", &String::from_iter(entries), &["--cron", cron]);
        for (n, (_, expected)) in (0..).zip(cases) {
            assert_has(
                &written(home.path(), &format!("job{n}.yaml")),
                &[&format!("cron: \"{expected}\"")],
            );
        }
        Outcome::of(remora(home.path()).args(["import", "compare", "out"])).ok();
    }

    let home = scratch();
    let report =
        import(home.path(), "crontab", "5/15 * * * * /a\n0 22-2 * * * /b\n0 0 */2 * * /c\n", &[]);
    assert_has(
        &report,
        &["crons differ on `5/15`", "crons differ on `22-2`", "c: BusyBox would pick"],
    );
    for entry in
        ["0 */5 * * * * /a", "0 0 4 * * ? /a", "0 0 4 * * MON-FRI /a", "0 0 4 1 * * 2030 /a"]
    {
        try_import(scratch().path(), "crontab", entry, &[])
            .fails(2, &["line 1 has more time fields"]);
    }
}

#[test]
fn a_command_is_read_as_that_cron_read_it() {
    let text = "CRON_TZ=Asia/Tokyo\n@daily echo a\\\\b $(date +%F) # why\n";
    try_import(scratch().path(), "crontab", text, &[])
        .fails(2, &["line 2 has a `%`", "--cron busybox"]);
    for (cron, script, zone) in [
        ("cronie", r"-c 'echo a\\b $(date +' <<", "Asia/Tokyo"),
        ("debian", r"-c 'echo a\b $(date +' <<", "UTC"),
        ("busybox", r"-c 'echo a\\b $(date +%F)'", "UTC"),
        ("supercronic", "$(date +%F) # why'", "Asia/Tokyo"),
    ] {
        let home = scratch();
        import(home.path(), "crontab", text, &["--cron", cron]);
        assert_has(&written(home.path(), "echo.yaml"), &[script, &format!("timezone: {zone}")]);
    }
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
    let report = import(home.path(), "crontab", &crontab, &["--format=user", "--cron=vixie"]);
    assert_has(&report, &["and 280 more."]);
}

#[test]
fn an_emoji_leaves_nothing_invisible_in_a_name() {
    let home = scratch();
    let entry = "@daily load👩\u{200d}💻✔\u{fe0f}all\n";
    assert_has(&import(home.path(), "crontab", entry, &[]), &["Workflows: load-all."]);
}
