//! Each part of the Trace Event format, undamaged.

use tracewell_model::{FrameId, SliceId, Trace};

use crate::support::{args, document, each_slice, flows, problems, read, slices, trace};

#[test]
fn the_three_forms_read_alike() {
    let (a, b) =
        (r#"{"ph":"X","name":"a","ts":0,"dur":9}"#, r#"{"ph":"X","name":"b","ts":1,"dur":2}"#);
    let forms = [
        format!(r#"{{"other":[{{"x":1}}],"traceEvents":[{a},{b}],"after":"]}}"}}"#),
        format!("[{a},{b},]"),
        format!("{a}\n\n{b}\n"),
        format!("\u{feff}[\r\n\t{a} ,\r\n\t{b}, {{}}\r\n]\r\n"),
        format!("[{a},{b}]").replace(':', " :\n ").replace(',', "\n, "),
    ];
    for form in forms {
        let trace = read(&form);
        assert_eq!(slices(&trace), ["a 0..9", "b 1..3 in a"], "{form}");
        assert_eq!(problems(&trace), [""; 0], "{form}");
    }
}

#[test]
fn slices_nest_in_any_order_and_have_self_time() {
    let trace = trace(&[
        "'ph':'X','name':'leaf','ts':0,'dur':1",
        "'ph':'X','name':'next','ts':4,'dur':3",
        "'ph':'X','name':'first','ts':0,'dur':4",
        "'ph':'i','name':'mark','ts':5",
        "'ph':'X','name':'root','ts':0,'dur':10",
    ]);
    let shown = each_slice(&trace, |at| {
        format!("{} {} {}", trace.name(at), trace.slices.depth[at], trace.slices.self_dur[at])
    });
    assert_eq!(shown, ["leaf 2 1000", "first 1 3000", "root 0 3000", "next 1 3000", "mark 2 0"]);
}

#[test]
fn overlapping_slices_take_extra_lanes_and_keep_their_children() {
    let trace = trace(&[
        "'ph':'X','name':'a','ts':0,'dur':10",
        "'ph':'X','name':'b','ts':5,'dur':10",
        "'ph':'X','name':'c','ts':11,'dur':1",
        "'ph':'X','name':'d','ts':14,'dur':5",
    ]);
    assert_eq!(slices(&trace), ["a 0..10", "b 5..15", "c 11..12 in b", "d 14..19"]);
    assert_eq!(
        each_slice(&trace, |at| trace.rows[trace.row_of(at)].lane.to_string()),
        ["0", "1", "1", "0"]
    );
    assert_eq!(trace.tracks.len(), 1);
}

#[test]
fn ends_close_by_name_else_by_order() {
    let crossing = trace(&[
        "'ph':'B','name':'a','ts':0",
        "'ph':'B','name':'b','ts':1",
        "'ph':'E','name':'a','ts':2",
        "'ph':'E','name':'b','ts':4",
    ]);
    assert_eq!(slices(&crossing), ["a 0..2", "b 1..4"]);
    let unnamed = trace(&[
        "'ph':'E','ts':4",
        "'ph':'B','name':'a','ts':0",
        "'ph':'B','name':'b','ts':1",
        "'ph':'E','ts':2",
    ]);
    assert_eq!(slices(&unnamed), ["a 0..4", "b 1..2 in a"]);
    let renamed = trace(&[
        "'ph':'B','name':'a','ts':0",
        "'ph':'B','name':'b','ts':1",
        "'ph':'E','name':'b done','ts':2",
        "'ph':'E','name':'a done','ts':4",
    ]);
    assert_eq!(slices(&renamed), ["a 0..4", "b 1..2 in a"]);
}

#[test]
fn an_end_whose_begin_was_lost_closes_nothing_else() {
    let trace = trace(&[
        "'ph':'B','name':'main','ts':0",
        "'ph':'E','name':'lost','ts':2",
        "'ph':'E','name':'main','ts':9",
    ]);
    assert_eq!(slices(&trace), ["main 0..9"]);
    assert_eq!(problems(&trace), ["loss end_without_begin x1"]);
}

#[test]
fn slices_without_an_end_run_to_the_end_of_the_source() {
    let trace = trace(&[
        "'ph':'B','name':'begun','ts':0",
        "'ph':'X','name':'no dur','ts':1",
        "'ph':'X','name':'wrapped','ts':2,'dur':18446744073709551",
        "'ph':'X','name':'other','ts':3,'dur':5,'tid':2",
    ]);
    assert_eq!(
        slices(&trace),
        ["begun 0..8?", "no dur 1..8? in begun", "wrapped 2..8? in no dur", "other 3..8"]
    );
    assert!(trace.is_complete());
}

#[test]
fn the_arguments_of_begin_and_end_are_joined() {
    let trace = trace(&[
        "'ph':'B','name':'a','ts':0,'args':{'x':1, 'y':2}",
        "'ph':'X','name':'bare','ts':1,'dur':1,'args':{}",
        "'ph':'X','name':'odd','ts':2,'dur':1,'args':{'loss': NaN, 'id': 18446744073709551615}",
        "'ph':'E','ts':5,'args':{'y':3,'z':{'deep':[4]}}",
    ]);
    assert_eq!(
        args(&trace),
        [r#"{"x":1,"y":3,"z":{"deep":[4]}}"#, "", r#"{"loss":"NaN","id":18446744073709551615}"#]
    );
}

#[test]
fn null_is_as_good_as_absent() {
    let trace = trace(&[
        "'ph':'X','name':null,'cat':null,'ts':0,'dur':1,'args':null",
        "'ph':'C','name':'c','id':null,'ts':0,'args':{'value':1}",
    ]);
    assert_eq!(
        (
            trace.name(SliceId::new(0)),
            trace.names.category(trace.slices.label[0]),
            &*args(&trace)[0]
        ),
        ("", "", "")
    );
    assert_eq!(trace.tracks[1].name.as_deref(), Some("c"));
}

#[test]
fn ids_are_text_and_may_be_wide() {
    let trace = trace(&[
        "'ph':'i','ts':0,'tid':9223372036854775806",
        "'ph':'i','ts':0,'tid':9223372036854775807",
        "'ph':'i','ts':0,'tid':'7'",
        "'ph':'i','ts':0,'tid':7",
        "'ph':'i','ts':0,'tid':'worker'",
    ]);
    let tids: Vec<_> = trace.tracks.iter().map(|track| track.tid.as_deref().unwrap()).collect();
    assert_eq!(tids, ["7", "9223372036854775806", "9223372036854775807", "worker"]);
}

#[test]
fn async_slices_nest_only_within_their_own_operation() {
    let trace = trace(&[
        "'ph':'b','name':'fetch','cat':'net','id':'0x1','ts':0",
        "'ph':'b','name':'fetch','cat':'net','id':2,'ts':1",
        "'ph':'b','name':'dns','cat':'net','id':1,'ts':2,'tid':2",
        "'ph':'n','name':'retry','cat':'net','id':1,'ts':3",
        "'ph':'e','name':'dns','cat':'net','id':1,'ts':4",
        "'ph':'e','name':'fetch','cat':'net','id':2,'ts':5",
        "'ph':'e','name':'fetch','cat':'net','id':1,'ts':9",
        "'ph':'S','name':'old','id':1,'ts':10",
        "'ph':'T','name':'old','id':1,'ts':11",
        "'ph':'F','name':'old','id':1,'ts':12",
    ]);
    let expected = [
        "fetch 0..9",
        "fetch 1..5",
        "dns 2..4 in fetch",
        "retry 3..3 in dns",
        "old 10..12",
        "old 11..11 in old",
    ];
    assert_eq!(slices(&trace), expected);
    assert_eq!(
        trace.tracks.iter().map(|track| track.name.as_deref().unwrap()).collect::<Vec<_>>(),
        ["fetch", "old"]
    );
}

#[test]
fn async_ids_pair_within_a_process_first_and_cross_only_if_global() {
    let trace = trace(&[
        "'ph':'b','name':'same','id':1,'ts':0",
        "'ph':'b','name':'same','id':1,'ts':1,'pid':2",
        "'ph':'e','name':'same','id':1,'ts':2",
        "'ph':'e','name':'same','id':1,'ts':4,'pid':2",
        "'ph':'b','name':'rpc','id2':{'global':5},'ts':5",
        "'ph':'e','name':'rpc','id2':{'global':5},'ts':6,'pid':2",
        "'ph':'b','name':'own','id2':{'local':5},'ts':7",
        "'ph':'e','name':'own','id2':{'local':5},'ts':8,'pid':2",
    ]);
    assert_eq!(slices(&trace), ["same 0..2", "same 1..4", "rpc 5..6", "own 7..7?"]);
}

#[test]
fn flows_bind_to_the_enclosing_or_the_next_slice() {
    let trace = trace(&[
        "'ph':'X','name':'outer','ts':0,'dur':30",
        "'ph':'X','name':'send','ts':1,'dur':2",
        "'ph':'X','name':'relay','ts':5,'dur':2,'tid':2",
        "'ph':'X','name':'receive','ts':10,'dur':2,'tid':2",
        "'ph':'f','name':'m','id':7,'ts':6,'tid':2",
        "'ph':'t','name':'m','id':7,'ts':6,'tid':2",
        "'ph':'s','name':'m','id':7,'ts':2",
        "'ph':'s','name':'m','id':7,'ts':20",
        "'ph':'X','name':'again','ts':21,'dur':2,'tid':2",
        "'ph':'f','name':'m','id':7,'ts':22,'tid':2,'bp':'e'",
        "'ph':'s','name':'alone','id':8,'ts':2",
        "'ph':'X','name':'out','ts':40,'dur':1,'bind_id':'0xa','flow_out':true",
        "'ph':'X','name':'in','ts':42,'dur':1,'bind_id':'0xa','flow_in':true,'tid':2",
    ]);
    assert_eq!(
        flows(&trace),
        [
            "out -> in other",
            "outer -> again other",
            "relay -> receive other",
            "send -> relay other"
        ]
    );
    assert_eq!(problems(&trace), ["note loose_flow x1"]);
}

#[test]
fn a_bound_flow_does_not_keep_a_nameless_end_from_its_begin() {
    let trace = trace(&[
        "'ph':'X','name':'out','ts':0,'dur':1,'bind_id':1,'flow_out':true",
        "'ph':'b','name':'fetch','id':1,'ts':2",
        "'ph':'e','id':1,'ts':5",
    ]);
    assert_eq!(slices(&trace), ["out 0..1", "fetch 2..5"]);
}

#[test]
fn each_key_of_a_counter_is_a_track() {
    let trace = trace(&[
        "'ph':'C','name':'pets','ts':2,'args':{'cats':'0.5','dogs':3}",
        "'ph':'C','name':'pets','ts':1,'args':{'cats':-1e3},'tid':2",
        "'ph':'C','name':'depth','id':4,'ts':1,'args':{'value':7,'unit':'m'}",
    ]);
    let counters = &trace.counters;
    let show = |at: usize| {
        format!(
            "{} {} {}",
            trace.tracks[counters.track[at]].name.as_ref().unwrap(),
            counters.ts[at],
            counters.value[at]
        )
    };
    let shown: Vec<_> = (0..counters.ts.len()).map(show).collect();
    assert_eq!(
        shown,
        ["depth 4 1000 7", "pets cats 1000 -1000", "pets cats 2000 0.5", "pets dogs 2000 3"]
    );
    assert_eq!(problems(&trace), ["loss counter_value x1"]);
}

#[test]
fn metadata_names_and_orders_processes_and_threads() {
    let trace = trace(&[
        "'ph':'i','ts':0",
        "'ph':'i','ts':0,'pid':2",
        "'ph':'i','ts':0,'pid':2,'tid':2",
        "'ph':'M','name':'process_name','pid':2,'args':{'name':'worker'}",
        "'ph':'M','name':'process_labels','pid':2,'args':{'labels':'CPU'}",
        "'ph':'M','name':'process_sort_index','pid':2,'args':{'sort_index':-1}",
        "'ph':'M','name':'thread_name','pid':2,'tid':2,'args':{'name':'io'}",
        "'ph':'M','name':'thread_sort_index','pid':2,'args':{'sort_index':5}",
        "'ph':'M','name':'process_name','pid':3,'args':{'name':'unused'}",
    ]);
    let processes: Vec<_> = trace
        .processes
        .iter()
        .map(|p| (p.pid.as_deref(), p.name.as_deref(), p.labels.as_deref()))
        .collect();
    assert_eq!(processes, [(Some("2"), Some("worker"), Some("CPU")), (Some("1"), None, None)]);
    let tracks: Vec<_> = trace
        .tracks
        .iter()
        .map(|track| (track.process.raw(), track.tid.as_deref(), track.name.as_deref()))
        .collect();
    assert_eq!(tracks, [(0, Some("2"), Some("io")), (0, Some("1"), None), (1, Some("1"), None)]);
}

/// `pid/tid time weight leaf<caller<root`.
fn samples(trace: &Trace) -> Vec<String> {
    let samples = &trace.samples;
    let show = |at: usize| {
        let name = |frame: FrameId| trace.names.strings.get(trace.frames[frame].name);
        let names: Vec<&str> = trace.stack(samples.frame[at]).map(name).collect();
        let track = &trace.tracks[samples.track[at]];
        let (pid, tid) =
            (trace.processes[track.process].pid.as_ref().unwrap(), track.tid.as_ref().unwrap());
        format!(
            "{pid}/{tid} {} {} {}",
            samples.ts[at].ns() / 1000,
            samples.weight[at],
            names.join("<")
        )
    };
    (0..samples.ts.len()).map(show).collect()
}

#[test]
fn samples_point_into_stack_frames() {
    let members = "'samples':[{'cpu':0,'tid':1,'ts':3,'name':'cycles','sf':2,'weight':5}],\
        'stackFrames':{'2':{'name':'leaf','parent':'1'},'1':{'name':'main'},'8':{'name':'x','parent':9},'9':{'name':'y','parent':8}},";
    let events = [
        "'ph':'P','ts':1,'sf':'1'",
        "'ph':'P','ts':2,'stack':['0x1','0x2']",
        "'ph':'P','ts':4,'sf':8",
        "'ph':'P','ts':5,'sf':77",
    ];
    let trace = read(document(members, &events));
    assert_eq!(
        samples(&trace),
        ["1/1 1 1 main", "1/1 2 1 0x2<0x1", "1/1 3 5 leaf<main", "1/1 4 1 x", "1/1 5 1 (frame 77)"]
    );
    assert_eq!(problems(&trace), ["loss unknown_frame x1", "repair frame_cycle x1"]);
}

#[test]
fn devtools_profile_chunks_become_samples_of_the_profiled_thread() {
    let trace = trace(&[
        "'ph':'P','name':'ProfileChunk','id':'0x1','ts':300,'tid':9,'args':{'data':{'cpuProfile':{'samples':[1]},'timeDeltas':[5]}}",
        "'ph':'P','name':'ProfileChunk','id':'0x1','ts':200,'tid':9,'args':{'data':{'cpuProfile':{'nodes':[\
            {'id':1,'callFrame':{'functionName':'(root)'}},\
            {'id':2,'parent':1,'callFrame':{'functionName':'f','url':'a.js','lineNumber':0}}],'samples':[2,2]},'timeDeltas':[10,20]}}",
        "'ph':'P','name':'Profile','id':'0x1','ts':101,'args':{'data':{'startTime':100}}",
    ]);
    assert_eq!(samples(&trace), ["1/1 110 1 f<(root)", "1/1 130 1 f<(root)", "1/1 135 1 (root)"]);
    assert_eq!(
        (trace.names.strings.get(trace.frames[1].file), trace.frames[1].line),
        ("a.js", Some(1))
    );
}

#[test]
fn a_stray_time_is_kept_but_does_not_set_the_span() {
    let cases = [
        ("0", "7200000000", true),
        ("0", "1700000000000000", true),
        ("3400000000000000", "1700000000000000", true),
        ("0", "60000000", false),
    ];
    for (stray, rest, is_outlier) in cases {
        let events = [stray, rest, rest].map(|ts| format!("'ph':'X','ts':{ts},'dur':10"));
        let trace = trace(&events.each_ref().map(String::as_str));
        let (span, start) = (trace.span.unwrap(), rest.parse::<i64>().unwrap() * 1000);
        assert_eq!(trace.slices.len(), 3);
        assert_eq!(
            (span.start.ns(), span.end.ns()) == (start, start + 10_000),
            is_outlier,
            "{stray} {rest}"
        );
        assert_eq!(problems(&trace) == ["note outlier x1"], is_outlier);
    }
}
