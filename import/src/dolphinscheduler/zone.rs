//! Time zones, as Java's `TimeZone` names them.

use remora_core::schedule::parse_time;
use remora_core::zone::Tz;

use crate::Result;

/// Java's names of three letters. They win over IANA's, where both have one.
const SHORT_NAMES: [(&str, &str); 28] = [
    ("ACT", "Australia/Darwin"),
    ("AET", "Australia/Sydney"),
    ("AGT", "America/Argentina/Buenos_Aires"),
    ("ART", "Africa/Cairo"),
    ("AST", "America/Anchorage"),
    ("BET", "America/Sao_Paulo"),
    ("BST", "Asia/Dhaka"),
    ("CAT", "Africa/Harare"),
    ("CNT", "America/St_Johns"),
    ("CST", "America/Chicago"),
    ("CTT", "Asia/Shanghai"),
    ("EAT", "Africa/Addis_Ababa"),
    ("ECT", "Europe/Paris"),
    ("EST", "Etc/GMT+5"),
    ("HST", "Etc/GMT+10"),
    ("IET", "America/Indiana/Indianapolis"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("MIT", "Pacific/Apia"),
    ("MST", "Etc/GMT+7"),
    ("NET", "Asia/Yerevan"),
    ("NST", "Pacific/Auckland"),
    ("PLT", "Asia/Karachi"),
    ("PNT", "America/Phoenix"),
    ("PRT", "America/Puerto_Rico"),
    ("PST", "America/Los_Angeles"),
    ("SST", "Pacific/Guadalcanal"),
    ("VST", "Asia/Ho_Chi_Minh"),
];

const SYSTEM_V_NAMES: [(&str, &str); 13] = [
    ("AST4", "Etc/GMT+4"),
    ("AST4ADT", "America/Halifax"),
    ("CST6", "Etc/GMT+6"),
    ("CST6CDT", "America/Chicago"),
    ("EST5", "Etc/GMT+5"),
    ("EST5EDT", "America/New_York"),
    ("HST10", "Etc/GMT+10"),
    ("MST7", "Etc/GMT+7"),
    ("MST7MDT", "America/Denver"),
    ("PST8", "Etc/GMT+8"),
    ("PST8PDT", "America/Los_Angeles"),
    ("YST9", "Etc/GMT+9"),
    ("YST9YDT", "America/Anchorage"),
];

/// Zones that keep an offset of no whole hours all year, by its minutes.
const ODD_OFFSETS: [(i32, &str); 8] = [
    (-570, "Pacific/Marquesas"),
    (210, "Asia/Tehran"),
    (270, "Asia/Kabul"),
    (330, "Asia/Kolkata"),
    (345, "Asia/Kathmandu"),
    (390, "Asia/Yangon"),
    (525, "Australia/Eucla"),
    (570, "Australia/Darwin"),
];

pub struct Zone {
    pub tz: Tz,
    /// How it differs from what its name suggests.
    pub caveat: Option<String>,
}

pub fn zone(id: &str) -> Result<Zone> {
    let among = |names: &[(&str, &'static str)], id: &str| {
        names.iter().find(|it| it.0 == id).map(|it| it.1)
    };
    let system_v = id.strip_prefix("SystemV/").and_then(|it| among(&SYSTEM_V_NAMES, it));
    let name = among(&SHORT_NAMES, id).or(system_v).unwrap_or(id);
    if let Some(tz) = name.parse::<Tz>().ok().filter(|tz| tz.name() == name) {
        let caveat = system_v.filter(|_| id.ends_with("DT")).map(|_| {
            format!(
                "its clocks change on other days: `{id}` has the rules of 1986, and `{tz}` today's"
            )
        });
        return Ok(Zone { tz, caveat });
    }
    let Some(minutes) = offset_minutes(id) else {
        let caveat = format!("its ticks are in UTC: Java takes the unknown zone `{id}` for that");
        return Ok(Zone { tz: Tz::UTC, caveat: Some(caveat) });
    };
    let name = match ODD_OFFSETS.iter().find(|it| it.0 == minutes) {
        Some((_, name)) => (*name).to_owned(),
        None if minutes == 0 => "UTC".to_owned(),
        // The sign in these names is the opposite of the offset's.
        None if minutes % 60 == 0 => format!("Etc/GMT{:+}", -minutes / 60),
        None => String::new(),
    };
    let tz = name.parse().map_err(|_| format!("no time zone keeps the offset `{id}` all year"))?;
    Ok(Zone { tz, caveat: None })
}

/// Of `GMT+8`, `GMT-08:30` or `GMT+0830`.
fn offset_minutes(id: &str) -> Option<i32> {
    let (sign, digits) = id.strip_prefix("GMT")?.split_at_checked(1)?;
    let sign = [("+", 1), ("-", -1)].into_iter().find(|it| it.0 == sign)?.1;
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() <= 2 => (digits, "00"),
        None => digits.split_at_checked(digits.len() - 2)?,
    };
    let number = |text: &str, limit: i32| {
        let is_digits = text.bytes().all(|it| it.is_ascii_digit());
        text.parse::<i32>().ok().filter(|number| is_digits && *number < limit)
    };
    (minutes.len() == 2).then_some(sign * (number(hours, 24)? * 60 + number(minutes, 60)?))
}

pub fn has_daylight_saving(zone: Tz) -> bool {
    let midnight = |date| parse_time(date, zone).ok().map(|it| it.timestamp() % (24 * 60 * 60));
    midnight("2030-01-15") != midnight("2030-07-15")
}
