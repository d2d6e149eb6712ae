//! Quartz's cron expressions, rewritten so that Remora reads them as Quartz does.
//!
//! Quartz stops reading an item where it has had enough, and takes a step of 0. Remora refuses such
//! items, or gives them the meaning that they seem to have. An ordinary item stays as it is.

/// The first and last value of each field.
const FIELDS: [(u32, u32); 7] = [(0, 59), (0, 59), (0, 23), (1, 31), (1, 12), (1, 7), (1970, 2100)];
const DAY: usize = 3;
const WEEKDAY: usize = 5;
const YEAR: usize = 6;
const WEEKDAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

/// What Quartz refuses is left for Remora to judge.
pub fn normalise(expression: &str) -> String {
    let expression = expression.to_uppercase();
    let fields = expression.split_whitespace().take(FIELDS.len()).enumerate();
    Vec::from_iter(fields.map(|(index, text)| field(index, text))).join(" ")
}

fn field(index: usize, text: &str) -> String {
    let items = text.split(',').filter(|it| !it.is_empty());
    let items = items.map(|text| item(index, text).unwrap_or_else(|| text.to_owned()));
    let items = Vec::from_iter(items.filter(|it| !it.is_empty()));
    if items.is_empty() {
        return text.to_owned();
    }
    // `W` and `#` are flags of the whole field, and only its lowest value then counts.
    if index == DAY
        && items.iter().any(|it| it.ends_with('W'))
        && let Some((first, _)) = items.iter().filter_map(|it| number(it)).min()
    {
        return format!("{first}W");
    } else if index == WEEKDAY
        && items.len() > 1
        && let Some((_, nth)) = items.iter().find_map(|it| it.split_once('#'))
        && let Some(first) = items.iter().filter_map(|it| first_weekday(it)).min()
    {
        return format!("{first}#{nth}");
    }
    items.join(",")
}

fn first_weekday(item: &str) -> Option<u32> {
    let named = (1..).zip(WEEKDAYS).find(|(_, name)| item.starts_with(name));
    named.map(|it| it.0).or(number(item).map(|it| it.0))
}

/// The number that the text starts with, and the rest.
fn number(text: &str) -> Option<(u32, &str)> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    Some((text[..text.len() - rest.len()].parse().ok()?, rest))
}

/// `None` for one that stays as it is. An empty text is for years that Remora does not reach.
fn item(index: usize, text: &str) -> Option<String> {
    let (min, max) = FIELDS[index];
    if text.starts_with(|c: char| c.is_ascii_alphabetic() && c != 'L') {
        // Of a name, three letters count. A step after it does not.
        let (name, rest) = text.split_at_checked(3)?;
        return Some(match rest.chars().next() {
            Some('-') => format!("{name}{}", rest.get(..4)?),
            Some('#') if index == WEEKDAY => return None,
            Some('L') if index == WEEKDAY => format!("{name}L"),
            _ => name.to_owned(),
        });
    } else if text.starts_with(['*', '/']) {
        let step = text.strip_prefix('*').unwrap_or(text).strip_prefix('/').and_then(number);
        return Some(match step {
            None | Some((0, _)) => "*".to_owned(),
            Some((step, _)) if step > max - min + 1 => min.to_string(),
            Some((step, _)) => format!("*/{step}"),
        });
    }
    let (first, rest) = number(text)?;
    let (last, rest) = match rest.chars().next() {
        Some('#') => return None,
        Some(flag @ ('L' | 'W')) => return Some(format!("{first}{flag}")),
        Some('-') => number(&rest[1..]).map(|(last, rest)| (Some(last), rest))?,
        _ => (None, rest),
    };
    let step = rest.strip_prefix('/').and_then(number).map(|it| it.0);
    let is_single = step.map_or(last.is_none(), |step| step == 0 || step > max - min + 1);
    if index == YEAR && (first < min || last.unwrap_or(first) > max) {
        let last = if is_single { first } else { last.unwrap_or(max) };
        let years = (first..=last.min(max)).step_by(step.unwrap_or(1).max(1) as usize);
        let years = Vec::from_iter(years.filter(|year| *year >= min));
        return Some(match years[..] {
            [] => String::new(),
            [only] => only.to_string(),
            [first, second, ..] => format!("{first}-{}/{}", last.min(max), second - first),
        });
    } else if is_single {
        return Some(first.to_string());
    }
    // A range that ends at 0 wraps around to the field's last value.
    let last = last.map(|last| format!("-{}", if last < min { max } else { last }));
    let step = step.map(|step| format!("/{step}"));
    Some(format!("{first}{}{}", last.unwrap_or_default(), step.unwrap_or_default()))
}
