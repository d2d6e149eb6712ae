//! What is written for a resource reads back as the same resource.

use super::*;
use crate::calendar::Calendar;
use crate::workflow::written::{self, CalendarFields, HIDDEN};

fn read(text: &str) -> Document {
    let source = Source { path: "it.yaml".into(), text: text.into() };
    let mut parsed = parse(&source, &CATALOG);
    assert!(!parsed.has_errors() && parsed.documents.len() == 1, "{text}\n{:?}", parsed.problems);
    parsed.documents.remove(0)
}

fn read_connection(text: &str) -> Connection {
    let Document::Connection { connection, .. } = read(text) else { panic!("{text}") };
    connection
}

fn read_calendar(text: &str) -> Calendar {
    let Document::Calendar { document, .. } = read(text) else { panic!("{text}") };
    document.calendar.unwrap()
}

#[test]
fn any_text_in_a_connection_stays_that_text() {
    let pieces = ["a", "7", "true", "null", "~", ":", " ", "#", "\n", "---", "\"", "'", "\\", "{"];
    let pieces = [&pieces[..], &["}", "[", ",", "*", "&", "-", "é", "库", "/", "\t"]].concat();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let count = random.usize(..4);
        let text = String::from_iter((0..count).map(|_| pieces[random.usize(..pieces.len())]));
        let with = json!({"a": text, "b": [text, 1, true], "c": {&text: {"$secret": "007"}}});
        let stored = Connection { name: "1".into(), r#type: "sql".into(), with, templates: None };
        assert_eq!(read_connection(&stored.document()), stored);

        let typed = written::typed_setting("user", &text, &json!({"type": ["string", "null"]}));
        let list = written::typed_setting("resource_managers", "[a,\nb]", &json!({}));
        let with = read_connection(&written::connection("x", "yarn", [typed, list])).with;
        assert_eq!(with, json!({"user": text, "resource_managers": ["a", "b"]}));
    }
}

#[test]
fn a_hidden_password_is_kept_and_is_never_stored_in_its_place() {
    let stored = read_connection(
        "{kind: connection, name: db, type: sql, with: {password: hunter2, token: '{{ vars.t }}',
          headers: {Authorization: hunter3}}}",
    );
    let shown = stored.clone().hidden().document();
    assert!(!shown.contains("hunter") && shown.contains("vars.t"), "{shown}");
    let mut sent = read_connection(&shown);
    assert!(sent.clone().keep_hidden(None).unwrap_err().contains(HIDDEN));
    sent.keep_hidden(Some(&stored)).unwrap();
    assert_eq!(sent, stored);
}

#[test]
fn a_calendar_reads_back_whole() {
    let fields = CalendarFields {
        years: "2027..2028".into(),
        weekend: "fri,sat".into(),
        holidays: "2027-02-05..2027-02-07\n2027-01-01，2028-05-01".into(),
        workdays: "2027-02-13".into(),
    };
    let calendar = read_calendar(&written::calendar("office", &fields));
    assert_eq!((calendar.holidays.len(), calendar.workdays.len()), (5, 1));
    for calendar in [calendar, read_calendar("{kind: calendar, name: always, weekend: []}")] {
        assert_eq!(read_calendar(&calendar.document()), calendar);
    }
}
