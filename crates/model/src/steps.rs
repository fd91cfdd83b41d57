//! The iterations of a program's main loop, as its own annotations mark them.

use foldhash::HashMap;

use crate::{Kind, Trace, json};

/// One iteration in one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// The slice that marks it.
    pub slice: u32,
    /// The annotation's number, or else its place among its process's steps, from 0.
    pub number: i64,
}

/// Whether a range that a user named so marks a step: `step`, `Iteration 3`, `train_step_12`.
pub fn is_step_name(name: &str) -> bool {
    let separators = [' ', '_', '-', '#', ':', '=', '.'];
    let word =
        name.trim_end_matches(|letter: char| letter.is_ascii_digit()).trim_end_matches(separators);
    let (first, last) = word.split_once(separators).unwrap_or(("train", word));
    let is_one_of =
        |word: &str, known: &[&str]| known.iter().any(|it| it.eq_ignore_ascii_case(word));
    is_one_of(first, &["train", "training", "global"])
        && is_one_of(last, &["step", "iter", "iteration"])
}

impl Trace {
    /// The outermost slices of kind `step`, by process and time. A process with none has those that
    /// are named like steps.
    pub fn steps(&self) -> Vec<Step> {
        let names = &self.names;
        // For each label, how sure a sign of a step it is.
        let signs: Vec<u8> = (names.labels().iter())
            .map(|label| match label.kind {
                Kind::Step => 3,
                Kind::Annotation if is_step_name(names.strings.get(label.name)) => 2,
                Kind::Host if is_step_name(names.strings.get(label.name)) => 1,
                _ => 0,
            })
            .collect();
        let sign = |slice: u32| signs[self.slices.label[slice as usize] as usize];
        let mut by_process: HashMap<u32, Vec<u32>> = HashMap::default();
        for track in self.tracks.iter().filter(|track| track.device.is_none()) {
            let marks = self.slices_on(track).map(|at| at as u32).filter(|&slice| sign(slice) > 0);
            by_process.entry(track.process).or_default().extend(marks);
        }
        let mut by_process: Vec<_> = by_process.into_iter().collect();
        by_process.sort_unstable_by_key(|&(process, _)| process);

        let mut steps = Vec::new();
        for (_, mut marks) in by_process {
            let surest = marks.iter().map(|&slice| sign(slice)).max();
            marks.retain(|&slice| {
                Some(sign(slice)) == surest
                    && self.ancestors(slice).all(|above| Some(sign(above)) != surest)
            });
            marks.sort_by_key(|&slice| self.slices.ts[slice as usize]);
            let events: Vec<u32> =
                marks.iter().map(|&slice| self.slices.event[slice as usize]).collect();
            let given = self
                .args
                .all(&events)
                .into_iter()
                .map(|args| json::lookup(&args?, "step_num")?.parse().ok());
            steps.extend(marks.into_iter().zip(given).zip(0..).map(|((slice, given), place)| {
                let number = given.or_else(|| last_number(self.name(slice))).unwrap_or(place);
                Step { slice, number }
            }));
        }
        steps
    }
}

fn last_number(name: &str) -> Option<i64> {
    name.rsplit(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::is_step_name;

    #[test]
    fn a_step_is_named_by_a_word_and_maybe_a_number() {
        for name in ["step", "Step 3", "iteration_4", "iter:7", "train_step", "training step #2"] {
            assert!(is_step_name(name), "{name}");
        }
        for name in ["", "3", "steps", "optimizer.step", "step (a.py:3)", "train", "step two"] {
            assert!(!is_step_name(name), "{name}");
        }
    }
}
