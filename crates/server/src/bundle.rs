//! Joins the viewer's modules into one script, and its style sheets into one. A browser loads them
//! three times faster that way, and in one round trip.
//!
//! It knows only the forms of `import` and `export` that `viewer/eslint.config.js` allows.

use std::fmt::Write;

/// Why the viewer's files could not be bundled.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no {0}")]
    Missing(String),
    #[error("imports form a cycle: {0}")]
    Cycle(String),
}

/// Returns the text of a file, by its path within the viewer.
pub type Read<'a> = &'a dyn Fn(&str) -> Option<String>;

/// `main.js` and all that it imports: each module is a block, after those that it needs.
pub fn script(read: Read) -> Result<String, Error> {
    let mut script = Script { read, text: "const $ = {};\n".into(), open: vec![], done: vec![] };
    script.add("main.js").map(|()| script.text)
}

/// `main.css`, with the sheets in place of the lines that import them.
pub fn style(read: Read) -> Result<String, Error> {
    let text = |path: &str| read(path).ok_or_else(|| Error::Missing(path.into()));
    let expand = |line: &str| match line.strip_prefix("@import ") {
        Some(path) => text(path.trim().trim_matches(['"', ';'])),
        None => Ok(line.to_owned()),
    };
    text("main.css")?.split_inclusive('\n').map(expand).collect()
}

struct Script<'a> {
    read: Read<'a>,
    text: String,
    open: Vec<String>,
    done: Vec<String>,
}

impl Script<'_> {
    fn add(&mut self, path: &str) -> Result<(), Error> {
        if self.done.iter().any(|done| done == path) {
            return Ok(());
        }
        if self.open.iter().any(|open| open == path) {
            return Err(Error::Cycle(format!("{} > {path}", self.open.join(" > "))));
        }
        let source = (self.read)(path).ok_or_else(|| Error::Missing(path.into()))?;
        self.open.push(path.into());
        let (mut block, mut exports, mut is_import) = (String::new(), Vec::new(), false);
        for mut line in source.split_inclusive('\n') {
            if let Some(rest) = line.strip_prefix("import ") {
                (line, is_import) = (rest, true);
                block += "const ";
            } else if let Some(rest) = line.strip_prefix("export ") {
                let words = rest.trim_start_matches("async ").split([' ', '(']);
                exports.extend(words.skip(1).take(1));
                line = rest;
            }
            match line.split_once(" from \"").filter(|_| is_import) {
                Some((names, other)) => {
                    let other = resolve(path, other.trim_end_matches(['"', ';', '\r', '\n']));
                    self.add(&other)?;
                    _ = writeln!(block, "{} = $[{other:?}];", names.replace(" as ", ": "));
                    is_import = false;
                }
                None if is_import => block += &line.replace(" as ", ": "),
                None => block += line,
            }
        }
        _ = writeln!(
            self.text,
            "{{ // {path}\n{block}$[{path:?}] = {{ {} }};\n}}",
            exports.join(", ")
        );
        self.done.extend(self.open.pop());
        Ok(())
    }
}

fn resolve(importer: &str, relative: &str) -> String {
    let mut parts: Vec<&str> = importer.split('/').collect();
    parts.pop();
    for part in relative.split('/').filter(|&part| part != ".") {
        if part == ".." { _ = parts.pop() } else { parts.push(part) }
    }
    parts.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn joined(files: &[(&str, &str)]) -> Result<String, Error> {
        script(&|path| files.iter().find(|&&(name, _)| name == path).map(|&(_, text)| text.into()))
    }

    #[test]
    fn a_module_comes_once_and_before_those_that_import_it() {
        let files = [
            (
                "main.js",
                "import {\n  b as c,\n} from \"./x/b.js\";\nimport { A } from \"./a.js\";\n",
            ),
            ("x/b.js", "import { A as B } from \"../a.js\";\nexport async function* b() {}\n"),
            ("a.js", "export class A {}\nexport const D = 'taken from \"x\" as is';\n"),
        ];
        let expected = r#"const $ = {};
{ // a.js
class A {}
const D = 'taken from "x" as is';
$["a.js"] = { A, D };
}
{ // x/b.js
const { A: B } = $["a.js"];
async function* b() {}
$["x/b.js"] = { b };
}
{ // main.js
const {
  b: c,
} = $["x/b.js"];
const { A } = $["a.js"];
$["main.js"] = {  };
}
"#;
        assert_eq!(joined(&files).unwrap(), expected);
    }

    #[test]
    fn a_cycle_or_a_missing_module_is_named() {
        let main = ("main.js", "import { a } from \"./a.js\";\n");
        assert_eq!(joined(&[main]).unwrap_err().to_string(), "there is no a.js");
        let cycle = joined(&[main, ("a.js", "import { b } from \"./main.js\";\n")]);
        assert_eq!(
            cycle.unwrap_err().to_string(),
            "imports form a cycle: main.js > a.js > main.js"
        );
    }
}
