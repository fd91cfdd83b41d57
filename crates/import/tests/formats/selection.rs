//! What a window, a step and a rank keep.

use tracewell_model::{Nanos, Selection, SliceId, Trace};

use crate::support::{as_parquet, document, flows, load, problems, read, slices, trace};

/// Two steps. The first one's kernel runs during the second.
const STEPS: [&str; 10] = [
    "'ph':'X','name':'main','ts':100,'dur':100",
    "'ph':'X','cat':'user_annotation','name':'ProfilerStep#4','ts':110,'dur':30",
    "'ph':'X','cat':'cuda_runtime','name':'launch a','ts':120,'dur':5,'args':{'correlation':1}",
    "'ph':'X','cat':'user_annotation','name':'ProfilerStep#5','ts':140,'dur':30",
    "'ph':'X','cat':'cuda_runtime','name':'launch b','ts':150,'dur':5,'args':{'correlation':2}",
    "'ph':'X','cat':'kernel','name':'a','pid':0,'tid':7,'ts':145,'dur':10,'args':{'device':0,'stream':7,'correlation':1}",
    "'ph':'X','cat':'kernel','name':'b','pid':0,'tid':7,'ts':180,'dur':10,'args':{'device':0,'stream':7,'correlation':2}",
    "'ph':'i','name':'mark','ts':140",
    "'ph':'C','name':'memory','ts':115,'args':{'value':1}",
    "'ph':'C','name':'memory','ts':160,'args':{'value':2}",
];

fn window(from_us: i64, until_us: i64) -> Selection {
    Selection {
        from: Some(Nanos::from_micros(from_us)),
        until: Some(Nanos::from_micros(until_us)),
        ..Default::default()
    }
}

fn step(number: i64) -> Selection {
    Selection { steps: Some(number..=number), ..Default::default() }
}

fn names(trace: &Trace) -> Vec<&str> {
    let mut names: Vec<_> = trace.slices.ids().map(|slice| trace.name(slice)).collect();
    names.sort_unstable();
    names
}

#[test]
fn a_window_is_half_open_and_keeps_whole_slices() {
    let select = |from, until| trace(&STEPS).select(&window(from, until)).unwrap();
    assert_eq!(slices(&select(25, 40)), ["main 100..200", "ProfilerStep#4 110..140 in main"]);
    assert_eq!(names(&select(40, 45)), ["ProfilerStep#5", "main", "mark"]);
    assert_eq!(select(15, 60).counters.value[..], [1.0]);
    assert_eq!(problems(&select(500, 600)), ["note empty_selection x1"]);
}

#[test]
fn the_part_within_a_window_is_known() {
    let trace = trace(&STEPS).select(&window(5, 22)).unwrap();
    let parts: Vec<_> = trace
        .slices
        .ids()
        .take(3)
        .map(|slice| trace.within_selection(slice))
        .map(|part| (trace.name(part.slice), part.ts.ns(), part.dur.ns(), part.self_dur.ns()))
        .collect();
    assert_eq!(
        parts,
        [
            ("main", 105_000, 17_000, 5_000),
            ("ProfilerStep#4", 110_000, 12_000, 10_000),
            ("launch a", 120_000, 2_000, 2_000)
        ]
    );
}

#[test]
fn a_step_brings_the_device_work_that_it_launched_and_no_other() {
    let [first, second] = [4, 5].map(|number| trace(&STEPS).select(&step(number)).unwrap());
    assert_eq!(names(&first), ["ProfilerStep#4", "a", "launch a", "main"]);
    assert_eq!(names(&second), ["ProfilerStep#5", "b", "launch b", "main", "mark"]);
    assert_eq!(flows(&second), ["launch b -> b launch"]);
}

#[test]
fn steps_without_numbers_count_from_zero() {
    let events = ["'ph':'X','name':'step','ts':0,'dur':5", "'ph':'X','name':'step','ts':5,'dur':7"];
    assert_eq!(slices(&trace(&events).select(&step(1)).unwrap()), ["step 5..12"]);
}

#[test]
fn ids_depths_and_self_times_do_not_change_even_when_stored() {
    let whole = trace(&STEPS);
    let part = trace(&STEPS).select(&step(5)).unwrap();
    for part in [&read(as_parquet(&part)), &part] {
        let ids = &part.ids.as_ref().unwrap().slices;
        assert_eq!(ids.len(), 5);
        for (at, &id) in part.slices.ids().zip(ids) {
            let row = |trace: &Trace, at: SliceId| {
                (trace.name(at).to_owned(), trace.slices.depth[at], trace.slices.self_dur[at])
            };
            assert_eq!(row(part, at), row(&whole, SliceId::new(id)));
        }
    }
}

#[test]
fn ranks_are_chosen_by_number() {
    let files = [0, 1, 2].map(|rank| {
        document(
            &format!("'distributedInfo':{{'rank':{rank}}},"),
            &[&format!("'ph':'X','name':'r{rank}','ts':0,'dur':1")],
        )
    });
    let job = || {
        load(&[("a", files[0].as_bytes()), ("b", files[1].as_bytes()), ("c", files[2].as_bytes())])
            .unwrap()
    };
    let select = |ranks| job().select(&Selection { ranks, ..Default::default() });
    assert_eq!(names(&select(vec![0..=0, 2..=9]).unwrap()), ["r0", "r2"]);
    assert_eq!(
        select(vec![3..=3]).unwrap_err().to_string(),
        "the trace has no rank 3; it has 0..2"
    );
}

#[test]
fn what_is_not_there_is_refused_with_what_is() {
    let error_text = |trace: Trace, selection| trace.select(&selection).unwrap_err().to_string();
    assert_eq!(error_text(trace(&STEPS), step(9)), "the trace has no step 9; it has 4..5");
    assert_eq!(
        error_text(trace(&STEPS[..1]), step(0)),
        "the trace marks no steps, so step 0 cannot be selected"
    );
    assert!(error_text(read("main;work 3\n"), window(0, 1)).contains("carry no times"));
}
