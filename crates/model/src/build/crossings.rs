//! Keeps an annotation together with its operators when Python calls are traced too.
//!
//! An annotation starts within one Python call (`__enter__`) and ends within another, so it cannot
//! nest with them. Those calls move to another lane. The annotation moves instead only if one of
//! the calls contains a lot of work.

use foldhash::HashSet;

use crate::parsed::Span;
use crate::{Kind, Names, Nanos, Row, Slices};

/// A call that is no longer than this, or than a tenth of the annotation, contains little work.
const MAX_SHORT_CALL_NS: i64 = 1_000_000;
/// How many neighbours of a slice are examined. It bounds the time for a track with many overlaps.
const MAX_NEIGHBOURS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    PythonCall,
    Annotation,
    Other,
}

/// The role of each label.
pub(super) struct Roles(Vec<Role>);

impl Roles {
    /// Returns `None` if no Python call was traced.
    pub fn new(names: &Names) -> Option<Self> {
        let role = |label: u32| match (names.label(label).kind, names.category(label)) {
            (Kind::Host, "python_function") => Role::PythonCall,
            // JAX has no categories, and its annotations look like the runtime's own slices.
            (Kind::Host, "") if names.name(label).starts_with('$') => Role::PythonCall,
            (Kind::Annotation | Kind::Step, _) | (Kind::Host, "") => Role::Annotation,
            _ => Role::Other,
        };
        let roles: Vec<Role> = (0..names.labels().len() as u32).map(role).collect();
        roles.contains(&Role::PythonCall).then_some(Self(roles))
    }

    fn get(&self, label: u32) -> Role {
        self.0[label as usize]
    }

    /// The event numbers of those among a thread's sorted `spans` that must leave lane 0.
    pub fn displaced(&self, spans: &[Span]) -> HashSet<u32> {
        let crossings = self.crossings(spans);
        if crossings.is_empty() {
            return HashSet::default();
        }
        let is_work = |span: &&Span| span.dur > 0 && self.get(span.label) != Role::PythonCall;
        let work: Vec<&Span> = spans.iter().filter(is_work).collect();
        let holds_work = |call: &Span| {
            let later = &work[work.partition_point(|span| span.ts < call.ts)..];
            later.iter().take(MAX_NEIGHBOURS).any(|span| span.end() <= call.end())
        };
        let must_stay = |&&Crossing { annotation, call }: &&Crossing| {
            call.dur > MAX_SHORT_CALL_NS.max(annotation.dur / 10) && holds_work(call)
        };
        let mut displaced: HashSet<u32> =
            crossings.iter().filter(must_stay).map(|crossing| crossing.annotation.event).collect();
        for Crossing { annotation, call } in crossings {
            if !displaced.contains(&annotation.event) {
                displaced.insert(call.event);
            }
        }
        displaced
    }

    fn crossings<'a>(&self, spans: &'a [Span]) -> Vec<Crossing<'a>> {
        let (mut calls, mut annotations, mut crossings) = (Vec::new(), Vec::new(), Vec::new());
        for span in spans {
            let role = self.get(span.label);
            let (same_role, others): (&mut Vec<&Span>, _) = match role {
                Role::PythonCall => (&mut calls, &mut annotations),
                Role::Annotation => (&mut annotations, &mut calls),
                Role::Other => continue,
            };
            for open in [&mut *same_role, &mut *others] {
                while open.pop_if(|top| top.end() <= span.ts).is_some() {}
            }
            let innermost = others.iter().rev().take(MAX_NEIGHBOURS);
            let crossed = innermost.take_while(|other| other.end() < span.end());
            crossings.extend(crossed.filter(|other| other.end() > span.ts).map(
                |&other| match role {
                    Role::PythonCall => Crossing { annotation: other, call: span },
                    _ => Crossing { annotation: span, call: other },
                },
            ));
            same_role.push(span);
        }
        crossings
    }
}

/// Two slices that overlap without nesting.
struct Crossing<'a> {
    annotation: &'a Span,
    call: &'a Span,
}

/// Zeroes the self time of annotations on an extra lane of a thread with Python calls. Those calls
/// already account for that time.
pub(super) fn clear_self_times(slices: &mut Slices, rows: &[Row], names: &Names) {
    let has_lanes = |track: &&[Row]| track.iter().any(|row| row.lane > 0);
    let mut tracks = rows.chunk_by(|a, b| a.track == b.track).filter(has_lanes).peekable();
    let Some(roles) = tracks.peek().and_then(|_| Roles::new(names)) else { return };
    let is_call = |slice: usize| roles.get(slices.label[slice].raw()) == Role::PythonCall;
    let is_annotation = |&slice: &usize| {
        matches!(names.label(slices.label[slice].raw()).kind, Kind::Annotation | Kind::Step)
    };
    let displaced: Vec<usize> = tracks
        .filter(|track| track.iter().flat_map(Row::indexes).any(is_call))
        .flat_map(|track| track.iter().filter(|row| row.lane > 0).flat_map(Row::indexes))
        .filter(is_annotation)
        .collect();
    if !displaced.is_empty() {
        let mut self_dur = slices.self_dur.to_vec();
        displaced.into_iter().for_each(|slice| self_dur[slice] = Nanos::ZERO);
        slices.self_dur = self_dur.into();
    }
}
