//! Turns the whole row groups of a stored trace into a draft.

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use bytes::Bytes;
use foldhash::HashMap;
use parquet::errors::{ParquetError, Result};
use tracewell_model::draft::{DraftProcess, DraftTrack, Selected, Span};
use tracewell_model::{Draft, FlowKind, Frame, Ids, MAX_EVENTS, MAX_TIME, NONE, TrackKind, Unit};

use super::checkpoint::{self, Group, Part};
use super::slices::{Columns, Slices};
use super::{VERSION, version};
use crate::builder::Builder;
use crate::chrome::break_cycles;
use crate::container::Content;
use crate::{Cause, Options, named, parallel};

const MAX_BYTES: u64 = 64 << 30;

#[derive(Default)]
struct Reader {
    builder: Builder,
    /// The stored id of each row so far.
    ids: Ids,
    /// Whether anything refers to slices by those.
    needs_ids: bool,
    self_dur: Vec<i64>,
    /// By stored id and kind.
    tracks: HashMap<(u32, TrackKind), u32>,
    /// The stored parent of each frame.
    parents: Vec<u32>,
}

pub(super) fn read(content: Content, _: Options) -> std::result::Result<Draft, Cause> {
    if let Some(newer) = version(content.head()).filter(|&version| version > VERSION) {
        return Err(Cause::Unsupported(format!(
            "was stored in version {newer} of tracewell's Parquet form, and this build reads up to {VERSION}; upgrade it"
        )));
    }
    let name = content.name.clone();
    let (file, error) = content.into_at_most(MAX_BYTES)?;
    let (file, mut reader) = (Bytes::from(file), Reader::default());
    reader.builder.stopped(file.len(), error);
    let groups = checkpoint::groups(&file);
    report_gaps(&file, &groups, &mut reader.builder);

    let of = |part| groups.iter().filter(move |group| group.summary.part == part);
    reader.needs_ids =
        groups.iter().any(|group| group.summary.is_selection || group.summary.part == Part::Flow);
    of(Part::Head).for_each(|group| reader.attempt(group, Reader::head));
    of(Part::Stack).for_each(|group| reader.attempt(group, Reader::frames));
    reader.join_frames();
    _ = parallel::in_order(
        of(Part::Slice),
        |group| (group, Slices::decode(group)),
        |(group, slices)| {
            reader.attempt(group, |reader, group| reader.slices(group, &slices?));
            Ok::<_, ()>(())
        },
    );
    of(Part::Sample).for_each(|group| reader.attempt(group, Reader::samples));
    of(Part::Counter).for_each(|group| reader.attempt(group, Reader::counters));
    of(Part::Flow).for_each(|group| reader.attempt(group, Reader::flows));

    let Reader { mut builder, ids, self_dur, .. } = reader;
    builder.draft.origins.iter_mut().for_each(|source| source.stored_in = Some(name.clone()));
    builder.draft.window.clipped.retain_mut(|part| {
        index_of(&ids.slices, part.slice).map(|event| part.slice = event).is_some()
    });
    builder.draft.selected = groups
        .first()
        .filter(|group| group.summary.is_selection)
        .map(|_| Selected { ids, self_dur });
    // The stored problems have said so already, if it is empty.
    if builder.draft.tracks.is_empty() && builder.draft.problems.first_loss().is_none() {
        return Ok(builder.draft);
    }
    builder.finish()
}

/// The small tables, if nothing is wrong with the file.
pub(super) fn head(file: &[u8], groups: &[Group]) -> Option<Draft> {
    let mut reader = Reader::default();
    report_gaps(file, groups, &mut reader.builder);
    let heads = groups.iter().filter(|group| group.summary.part == Part::Head);
    heads.for_each(|group| reader.attempt(group, Reader::head));
    Some(reader.builder.draft).filter(|draft| draft.problems.first_loss().is_none())
}

fn report_gaps(file: &[u8], groups: &[Group], builder: &mut Builder) {
    let mut end = b"PAR1".len() + super::SIGNATURE.len() + 1;
    for group in groups {
        if group.place.start != end {
            builder.lose(
                "damaged_rows",
                Some(end as u64),
                "a row group fails its checksum, and was skipped",
            );
        }
        end = group.place.end;
    }
    let is_whole = groups.first().is_some_and(|group| group.summary.groups == groups.len());
    if !file.ends_with(b"PAR1") {
        builder.lose("ends_early", Some(end as u64), "the file ends before the stored trace does");
    } else if !is_whole && builder.draft.problems.first_loss().is_none() {
        builder.lose(
            "damaged_rows",
            Some(end as u64),
            "the row groups from here on are damaged, and were skipped",
        );
    }
}

/// The index of a stored id among `ids`, which ascend.
fn index_of(ids: &[u32], id: u32) -> Option<u32> {
    if ids.get(id as usize) == Some(&id) {
        Some(id)
    } else {
        ids.binary_search(&id).ok().map(|at| at as u32)
    }
}

impl Reader {
    fn attempt(&mut self, group: &Group, read: impl FnOnce(&mut Self, &Group) -> Result<()>) {
        if let Err(error) = read(self, group) {
            self.builder.lose(
                "damaged_rows",
                Some(group.place.start as u64),
                format_args!("a row group cannot be read ({error})"),
            );
        }
    }

    fn head(&mut self, group: &Group) -> Result<()> {
        fn parse<T: serde::de::DeserializeOwned>(json: Option<&str>) -> Result<T> {
            serde_json::from_str(json.unwrap_or_default())
                .map_err(|error| ParquetError::General(error.to_string()))
        }
        let columns = Columns(group.rows(&["table", "id", "args"])?);
        let (table, id) = (columns.text("table"), columns.id("id"));
        for (row, json) in columns.0["args"].as_string::<i64>().iter().enumerate() {
            match table(row) {
                "source" => self.builder.draft.origins.push(parse(json)?),
                "problem" => self.builder.draft.problems.stored.push(parse(json)?),
                "window" => self.builder.draft.window = parse(json)?,
                "process" => _ = self.process(id(row), parse(json)?),
                "track" => _ = self.add_track(id(row), parse(json)?),
                _ => {}
            }
        }
        Ok(())
    }

    fn process(&mut self, id: u32, process: DraftProcess) -> u32 {
        self.ids.processes.push(id);
        self.builder.process(DraftProcess { sort_index: id.into(), ..process })
    }

    fn add_track(&mut self, id: u32, track: DraftTrack) -> u32 {
        let process = index_of(&self.ids.processes, track.process)
            .unwrap_or_else(|| self.process(track.process, DraftProcess::default()));
        let kind = if track.kind == TrackKind::Async { TrackKind::Thread } else { track.kind };
        self.ids.tracks.push(id);
        *self
            .tracks
            .entry((id, kind))
            .insert_entry(self.builder.track(DraftTrack {
                process,
                sort_index: id.into(),
                ..track
            }))
            .get()
    }

    /// A track, which is made up if its row was lost, and the clock offset that a draft's times include.
    #[inline]
    fn track(&mut self, id: u32, kind: TrackKind) -> (u32, i64) {
        let known = self.tracks.get(&(id, kind)).copied();
        let track = known.unwrap_or_else(|| {
            self.add_track(
                id,
                DraftTrack {
                    process: NONE - 1,
                    kind,
                    name: Some(format!("(track {id})")),
                    ..Default::default()
                },
            )
        });
        let draft = &self.builder.draft;
        (track, draft.processes[draft.tracks[track as usize].process as usize].clock_offset_ns)
    }

    fn frames(&mut self, group: &Group) -> Result<()> {
        let columns = Columns(group.rows(&["id", "parent_id", "name", "file", "line"])?);
        let (id, parent, name, file) =
            (columns.id("id"), columns.id("parent_id"), columns.text("name"), columns.text("file"));
        let draft = &mut self.builder.draft;
        for (row, line) in columns.numbers("line").iter().enumerate() {
            let [name, file] = [name(row), file(row)].map(|text| draft.names.strings.intern(text));
            draft.frames.push(Frame { parent: NONE, name, file, line });
            self.ids.frames.push(id(row));
            self.parents.push(parent(row));
        }
        Ok(())
    }

    fn join_frames(&mut self) {
        let frames = &mut self.builder.draft.frames;
        for (frame, &parent) in frames.iter_mut().zip(&self.parents) {
            frame.parent = index_of(&self.ids.frames, parent).unwrap_or(NONE);
        }
        break_cycles(frames);
    }

    fn slices(
        &mut self,
        group: &Group,
        Slices { columns, names, labels, runs, reach }: &Slices,
    ) -> Result<()> {
        let (first, count) = (self.builder.draft.events, labels.len() as u32);
        let (ts, dur) =
            (&columns.integers("ts").values()[..], &columns.integers("dur").values()[..]);
        let tracks: Vec<(u32, i64)> =
            runs.iter().map(|&(track, _)| self.track(track, TrackKind::Thread)).collect();
        let shift = tracks.iter().map(|(_, offset)| offset.unsigned_abs()).max().unwrap_or(0);
        if count > MAX_EVENTS - first || reach.saturating_add(shift) > MAX_TIME as u64 {
            return Err(ParquetError::General(
                "its slices are too many, or their times are out of range".into(),
            ));
        }
        let draft = &mut self.builder.draft;
        let known: Vec<u32> = (0..names.labels().len() as u32)
            .map(|id| draft.names.intern(names.name(id), names.category(id), names.label(id).kind))
            .collect();
        let mut start = 0;
        for (&(_, run), (track, offset)) in runs.iter().zip(tracks) {
            let (DraftTrack { spans, rows, .. }, range) =
                (&mut draft.tracks[track as usize], start..start + run.slices as usize);
            start = range.end;
            spans.extend(range.map(|at| Span {
                ts: ts[at] + offset,
                dur: dur[at],
                label: known[labels[at] as usize],
                event: first + at as u32,
            }));
            match rows.last_mut() {
                Some(row) if (row.lane, row.depth) == (run.lane, run.depth) => {
                    row.slices += run.slices
                }
                _ => rows.push(run),
            }
        }
        draft.events += count;
        draft.unfinished.extend(
            columns.0["unfinished"].as_boolean().values().set_indices().map(|at| first + at as u32),
        );
        if group.summary.has_args {
            draft.args.push_packed(first..first + count, Box::new(group.clone()));
        }
        if self.needs_ids {
            self.ids.slices.extend(columns.numbers("id").values().iter().map(|&id| id as u32));
        }
        if group.summary.is_selection {
            self.self_dur.extend(
                columns
                    .integers("self_dur")
                    .values()
                    .iter()
                    .zip(dur)
                    .map(|(&own, &dur)| own.clamp(0, dur)),
            );
        }
        Ok(())
    }

    fn samples(&mut self, group: &Group) -> Result<()> {
        let columns = Columns(group.rows(&["ts", "track_id", "stack_id", "weight", "unit"])?);
        let (track, leaf, unit, weights) = (
            columns.id("track_id"),
            columns.id("stack_id"),
            columns.text("unit"),
            columns.integers("weight"),
        );
        for (row, ts) in columns.integers("ts").iter().enumerate() {
            let (track, offset) = self.track(track(row), TrackKind::Samples);
            let leaf = index_of(&self.ids.frames, leaf(row)).unwrap_or(NONE);
            self.builder.sample(
                track,
                ts.map(|ts| ts.saturating_add(offset)),
                leaf,
                weights.value(row),
                named(unit(row)).unwrap_or(Unit::Count),
            );
        }
        Ok(())
    }

    fn counters(&mut self, group: &Group) -> Result<()> {
        let columns = Columns(group.rows(&["ts", "track_id", "value"])?);
        let (track, times, values) = (
            columns.id("track_id"),
            columns.integers("ts"),
            columns.0["value"].as_primitive::<Float64Type>(),
        );
        for row in 0..values.len() {
            let (track, offset) = self.track(track(row), TrackKind::Counter);
            self.builder.value(track, times.value(row).saturating_add(offset), values.value(row));
        }
        Ok(())
    }

    fn flows(&mut self, group: &Group) -> Result<()> {
        let columns = Columns(group.rows(&["slice_out", "slice_in", "kind"])?);
        let (out, into, kind) =
            (columns.id("slice_out"), columns.id("slice_in"), columns.text("kind"));
        let event = |id| index_of(&self.ids.slices, id);
        let link = |row| {
            Some((event(out(row))?, event(into(row))?, named(kind(row)).unwrap_or(FlowKind::Other)))
        };
        self.builder.draft.links.extend((0..columns.0.num_rows()).filter_map(link));
        Ok(())
    }
}
