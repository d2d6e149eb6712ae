use serde_json::{Value, json};

use super::Dialect::{self, ClickHouse, Doris, Flink, Hive, MySql, Postgres, Spark, Trino};
use super::token::{self, Kind};
use super::{Params, Source, Statement, split};

const DIALECTS: [Dialect; 8] = [Postgres, MySql, ClickHouse, Doris, Hive, Spark, Trino, Flink];

fn read(dialect: Dialect, script: &str, params: Value) -> Result<Vec<Statement>, String> {
    let params: Params = serde_json::from_value(params).unwrap();
    let source = Source { script: Some(script), file: None, params: &params };
    source.statements(dialect).map_err(|refusal| refusal.0)
}

fn texts(dialect: Dialect, script: &str, params: Value) -> Result<Vec<String>, String> {
    Ok(read(dialect, script, params)?.iter().map(Statement::text).collect())
}

#[track_caller]
fn assert_kept_whole(dialect: Dialect, statements: &[&str]) {
    assert_eq!(texts(dialect, &statements.join(";\r\n"), json!({})).unwrap(), statements);
}

#[track_caller]
fn assert_refused(dialect: Dialect, script: &str, value: Value, cause: &str) {
    let refusal = texts(dialect, script, json!({"a": value})).unwrap_err();
    assert!(refusal.contains(cause), "{refusal}");
}

fn random_text(rng: &mut fastrand::Rng) -> String {
    let pieces = "; ' \" ` \\ $$ $a$ E' r' -- # // /* */ /*! \n \r : :: :a é \u{feff} ( ) x \t begin \
                  atomic end case DELIMITER set ${ } . \0";
    let pieces: Vec<_> = pieces.split(' ').chain([" "; 6]).collect();
    (0..rng.usize(..12)).map(|_| *rng.choice(&pieces).unwrap()).collect()
}

#[test]
fn any_text_is_cut_into_pieces_of_itself_or_refused() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let script = random_text(&mut rng);
        let params = Params::from_iter(rng.bool().then(|| ("a".to_owned(), json!(1))));
        for dialect in DIALECTS {
            let mut rest = &*script;
            for statement in split(&script, None, dialect, &params).unwrap_or_default() {
                let sql = statement.sql(|_| ":a".to_owned());
                assert!(!sql.is_empty() && rest.contains(&sql), "{script:?}");
                rest = rest.split_once(&sql).unwrap().1;
            }
        }
    }
}

#[test]
fn any_value_is_one_string_or_one_name_or_is_refused() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..3_000 {
        let value = random_text(&mut rng);
        for dialect in DIALECTS {
            let quoted = format!("{0}t :{{a}}{0}", dialect.name_quote());
            let places =
                [(":a", Kind::String), ("t_:{a}", Kind::QuotedName), (&quoted, Kind::QuotedName)];
            for (script, kind) in places {
                for sql in texts(dialect, script, json!({"a": value})).unwrap_or_default() {
                    let followed = format!("{sql} '\"`");
                    assert!(token::first(&followed, dialect) == (kind, &sql), "{dialect:?} {sql}");
                    assert!(!(matches!(dialect, Hive | Spark) && sql.contains("${")), "{sql}");
                }
            }
        }
    }
}

#[test]
fn postgres_hides_semicolons_in_its_own_ways() {
    assert_kept_whole(
        Postgres,
        &[
            r#"select 'a;''b\', "c;""d", E'it''s \';', date'\'"#,
            "do $é$ begin perform $$;$$; end $é$",
            "select a$b$, $1, 1 # 2 /* ; /* ' */ ; */ --;\n",
            "begin",
            "create function f() returns int begin /**/ atomic select case when true then 1 end; end",
            "create rule r as on insert to t do (notify a; notify b)",
            "end",
            "/* never closed; select 1",
        ],
    );
}

#[test]
fn mysql_hides_semicolons_in_its_own_ways() {
    assert_kept_whole(
        MySql,
        &[
            r#"select 'a\';', "b\";", `c;\`, 1--1"#,
            "/*!40101 set @a = 1 */",
            "select 1 # it's;\n -- ;\n /* /* ; */",
            "select 'never closed; \\",
        ],
    );
    let script = "DELIMITER $$\r\ncreate procedure p() begin do 1; end$$\ndelimiter ;\ncall p();";
    let statements = ["create procedure p() begin do 1; end", "call p()"];
    assert_eq!(texts(MySql, script, json!({})).unwrap(), statements);
}

#[test]
fn the_other_dialects_hide_semicolons_in_their_own_ways() {
    let clickhouse = r#"select 'a\';', "b\";", `c\`;`, $x$;$x$ /* /* ; */ ; */ // ;"#;
    assert_kept_whole(ClickHouse, &[&format!("{clickhouse}\n# ;\n"), "select {'a':{'b':1}}"]);
    assert_kept_whole(Doris, &["select 'a\\';', \"b;\", `c;` --it's;\n", "select 2"]);
    assert_kept_whole(Hive, &[r#"select 'a\';', "b\";", `c;\`"#, "select '${hivevar:a}' --;\n"]);
    assert_kept_whole(Spark, &[r#"select r'\', R"\", 'a\';' /* /* ; */ ; */"#, "select 2"]);
    assert_kept_whole(
        Trino,
        &[
            r#"select '\', "a;", begin /* /* ; */"#,
            "create function f(a int) returns int begin if a > 0 then return case when true then 1 \
             end; end if; case a when 1 then begin return 2; end; end case; return 0; end",
            "with function f() returns int begin return 1; end select case when true then f() end",
            "create function g() returns int language python with (handler = 'g') as $$ a; b $$",
            "select 2",
        ],
    );
    assert_kept_whole(
        Flink,
        &[
            r"select '\', `a;`",
            "execute statement set begin insert into a select case when b then 1 end; insert into c \
             values (1); end",
            "begin statement set",
            "end",
        ],
    );
}

#[test]
fn parameters_are_found_only_where_a_value_can_be() {
    let script = "select :b::a, ':a', x[1:a], :ab, :a+:b -- :a\n; select (:a)";
    let statements = ["select 2::a, ':a', x[1:a], :ab, 1+2 -- :a\n", "select (1)"];
    assert_eq!(texts(Postgres, script, json!({"a": 1, "b": 2})).unwrap(), statements);
    assert_refused(Postgres, "select ':a'", json!(1), "is not used");
    assert_refused(Hive, "create table t (s struct<b:a, `c`:a>) -- :{a}", json!(1), "is not used");
}

#[test]
fn a_literal_is_written_for_its_dialect() {
    for (dialect, literal) in [
        (Postgres, r#"E'it''s \\ "${a}"'"#),
        (MySql, r#"'it''s \\ "${a}"'"#),
        (ClickHouse, r#"'it\'s \\ "${a}"'"#),
        (Doris, r#"'it''s \\ \"${a}\"'"#),
        (Hive, r#"'it\u0027s \u005C "\u0024{a}"'"#),
        (Spark, r#"'it\u0027s \u005C "\u0024{a}"'"#),
        (Trino, r#"'it''s \ "${a}"'"#),
        (Flink, r#"'it''s \ "${a}"'"#),
    ] {
        let params = json!({"a": r#"it's \ "${a}""#, "b": -1, "c": null, "d": true, "e": 0.5});
        let sql = format!("select {literal}, 1- -1, NULL, true, 0.5");
        assert_eq!(texts(dialect, "select :a, 1-:b, :c, :d, :e", params).unwrap(), [sql]);
    }
}

#[test]
fn a_name_is_filled_and_quoted() {
    let params = || json!({"day": 20240101, "table": "Sales.订单", "region": "north-east 1"});
    let script = "from :{table}, a.Orders_:{day}_:{day}x, :{day}.b, `in :{region}`";
    let sql = "from `Sales`.`订单`, a.`Orders_20240101_20240101x`, `20240101`.b, `in north-east 1`";
    assert_eq!(texts(Hive, script, params()).unwrap(), [sql]);
    let sql =
        r#"from "sales"."订单", a."orders_20240101_20240101x", "20240101".b, "in north-east 1""#;
    assert_eq!(texts(Postgres, &script.replace('`', "\""), params()).unwrap(), [sql]);
}

#[test]
fn a_value_that_would_name_something_else_is_refused() {
    for dialect in DIALECTS {
        assert_refused(dialect, "drop table t_:{a}", json!("2024-01-01"), "only letters");
        assert_refused(dialect, "drop table t:{a}", json!(""), "cannot be empty");
        assert_refused(dialect, "drop table t:{a}", json!(null), "cannot be null");
        assert_refused(dialect, "drop table :{a}", json!(1.5), "a whole number");
        assert_refused(dialect, "drop table :{a}", json!("a..b"), "only letters");
        assert_refused(dialect, "drop table t:{a}", json!("a.b"), "only letters");
        assert_refused(dialect, "drop table s.:{a}", json!("a.b"), "only letters");
        assert_refused(dialect, "drop table :{a}:{b}", json!("a"), "`params` has no `b`");
        assert_refused(dialect, "select :a, '/data/:{a}'", json!("a"), "is in a string");
    }
    assert_refused(Postgres, "drop table t:{a}", json!("a".repeat(63)), "to 63 bytes");
    assert_refused(Hive, "drop table `:{a}`", json!("a.b"), "cannot have");
}

#[test]
fn a_mistyped_value_is_refused_before_any_statement_can_commit() {
    for dialect in [ClickHouse, Doris, Hive, Spark, Trino, Flink] {
        let script = "insert into t values (:a); delete from t where d = :b";
        assert_refused(dialect, script, json!(1), "statement 2 (line 1): :b is not among `params`");
        for script in ["select a ? b :c, x::date", "create table t (s struct<a :int>)", "set a=:b"]
        {
            assert!(texts(dialect, script, json!({})).is_ok(), "{script}");
        }
    }
}

#[test]
fn hive_gets_no_literal_where_it_would_keep_the_quotes_or_the_escapes() {
    assert_refused(Hive, "set mapreduce.job.queuename=:a", json!("etl"), "SET knows no quoting");
    assert_refused(Spark, "add jar x_:{a}", json!(1), "ADD knows no quoting");
    assert_refused(Hive, "alter table t add partition (p = :a)", json!("it's"), "a partition");
    assert_eq!(texts(Hive, "set a.b=:a", json!({"a": 8})).unwrap(), ["set a.b=8"]);
    assert!(texts(Spark, "set time zone :a", json!({"a": "UTC"})).is_ok());
    assert!(texts(Hive, "insert into t partition (p) select :a", json!({"a": "it's"})).is_ok());
}

#[test]
fn comments_and_blanks_are_not_statements() {
    let script = "\u{feff}-- a\n;;\nCreate /* b */ Table \"t\" (c) AS select 'd'; /* e */\n-- f";
    let statements = read(Postgres, script, json!({})).unwrap();
    assert_eq!(
        statements.iter().map(|it| &*it.place).collect::<Vec<_>>(),
        ["statement 1 (line 3)"]
    );
    assert_eq!(statements[0].words(), ["create", "table", "as", "select"]);
    assert_eq!(texts(MySql, "# a\n;", json!({})).unwrap_err(), "the script has no statement");
}
