//! The page around a report, and text that stays text within it.

use tracewell_model::text::printable;

pub fn escape(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    entities
        .iter()
        .fold(printable(text).into_owned(), |text, (letter, entity)| text.replace(*letter, entity))
}

/// A sentence whose names stand between backticks.
pub fn prose(text: &str) -> String {
    let part = |(at, part): (usize, &str)| match at % 2 {
        0 => escape(part),
        _ => format!("<code>{}</code>", escape(part)),
    };
    text.split('`').enumerate().map(part).collect()
}

/// Nothing, if `content` is empty.
pub fn section(title: &str, content: &str) -> String {
    if content.is_empty() {
        String::new()
    } else {
        format!("<section><h2>{title}</h2>{content}</section>\n")
    }
}

/// Heads and cells are HTML. Nothing, if there are no rows.
pub fn table(heads: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let row = |cells: Vec<String>| format!("<tr><td>{}</td></tr>\n", cells.join("</td><td>"));
    match rows.map(row).collect::<String>() {
        rows if rows.is_empty() => rows,
        rows => format!("<table><tr><th>{}</th></tr>\n{rows}</table>", heads.join("</th><th>")),
    }
}

/// `coverage` are sentences on what was lost and selected, which stand right below the verdict.
pub fn page(title: &str, verdict: &str, coverage: &[String], body: &str) -> String {
    let coverage: String = coverage
        .iter()
        .map(|text| format!(r#"<p class="coverage">{}</p>"#, escape(text)))
        .collect();
    let (title, verdict, style) = (escape(title), prose(verdict), include_str!("style.css"));
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title} · tracewell</title>
<style>{style}</style>
<main><p class="faint">{title}</p><h1>{verdict}</h1>
{coverage}{body}</main>
</html>
"#
    )
}
