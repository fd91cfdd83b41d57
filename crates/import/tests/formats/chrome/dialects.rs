//! What PyTorch and JAX mean by their events. These stand in for traces from a GPU, in the shapes
//! that real ones have.

use tracewell_import::Options;
use tracewell_model::{SliceId, Trace};

use crate::support::{document, each_slice, flows, problems, read, trace};

/// `name kind`, then the device and stream of its track.
fn kinds(trace: &Trace) -> Vec<String> {
    each_slice(trace, |at| {
        let track = &trace.tracks[trace.slices.track[at]];
        let device: String = [track.device, track.stream]
            .iter()
            .flatten()
            .map(|number| format!(" {number}"))
            .collect();
        format!("{} {}{device}", trace.name(at), trace.label(at).kind.as_str())
    })
}

#[test]
fn pytorch_kinds_devices_and_launches() {
    let events = [
        "'ph':'X','cat':'user_annotation','name':'ProfilerStep#3','ts':0,'dur':50",
        "'ph':'X','cat':'user_annotation','name':'nccl:all_reduce','ts':1,'dur':9",
        "'ph':'X','cat':'cpu_op','name':'aten::mm','ts':2,'dur':8",
        "'ph':'X','cat':'cuda_runtime','name':'cudaGraphLaunch','ts':3,'dur':1,'args':{'correlation': 11}",
        "'ph':'X','cat':'cuda_driver','name':'cuMemcpy','ts':5,'dur':1,'args':{'correlation': 12}",
        "'ph':'s','cat':'ac2g','name':'ac2g','id':11,'ts':3",
        "'ph':'f','cat':'ac2g','name':'ac2g','id':11,'ts':20,'pid':0,'tid':7,'bp':'e'",
        "'ph':'f','cat':'ac2g','name':'ac2g','id':99,'ts':5,'bp':'e'",
        "'ph':'X','cat':'kernel','name':'gemm','ts':20,'dur':1,'pid':0,'tid':7,'args':{'device':0,'stream':7,'correlation':11}",
        "'ph':'X','cat':'kernel','name':'ncclDevKernel_AllReduce','ts':22,'dur':1,'pid':0,'tid':7,'args':{'device':0,'stream':7,'correlation':11}",
        "'ph':'X','cat':'gpu_memcpy','name':'Memcpy','ts':24,'dur':1,'pid':0,'tid':9,'args':{'device':0,'stream':9,'correlation':12}",
        "'ph':'X','cat':'gpu_memset','name':'Memset','ts':26,'dur':1,'pid':0,'tid':9,'args':{'device':0,'stream':9,'correlation':13}",
        "'ph':'X','cat':'gpu_user_annotation','name':'ProfilerStep#3','ts':28,'dur':1,'pid':0,'tid':8",
        "'ph':'M','name':'process_labels','pid':0,'args':{'labels':'GPU 0'}",
    ];
    let trace = read(document("'schemaVersion':1,", &events));
    let expected = [
        "ProfilerStep#3 step",
        "nccl:all_reduce annotation",
        "aten::mm host",
        "cudaGraphLaunch api",
        "cuMemcpy api",
        "gemm kernel 0 7",
        "ncclDevKernel_AllReduce collective 0 7",
        "Memcpy copy 0 9",
        "Memset memset 0 9",
        "ProfilerStep#3 annotation 0 8",
    ];
    assert_eq!(kinds(&trace), expected);
    let expected = [
        "cuMemcpy -> Memcpy launch",
        "cudaGraphLaunch -> gemm launch",
        "cudaGraphLaunch -> ncclDevKernel_AllReduce launch",
    ];
    assert_eq!(flows(&trace), expected);
    assert_eq!(problems(&trace), [""; 0]);
}

#[test]
fn pytorch_of_2021_links_by_flow_events_even_if_the_clocks_disagree() {
    let trace = trace(&[
        "'ph':'X','cat':'Runtime','name':'cudaLaunchKernel','ts':3,'dur':1",
        "'ph':'s','cat':'async','name':'launch','id':1,'ts':3",
        "'ph':'X','cat':'Kernel','name':'gemm','ts':2,'dur':4,'pid':0,'tid':'stream 7','args':{'device':0,'stream':7}",
        "'ph':'f','cat':'async','name':'launch','id':1,'ts':2,'pid':0,'tid':'stream 7','bp':'e'",
    ]);
    assert_eq!(kinds(&trace), ["gemm kernel 0 7", "cudaLaunchKernel api"]);
    assert_eq!(flows(&trace), ["cudaLaunchKernel -> gemm launch"]);
}

#[test]
fn ranks_come_in_order_each_with_its_own_base_time_and_ids() {
    let rank = |rank: u32, base: &str| {
        let launch = format!(
            "'ph':'X','cat':'cuda_runtime','name':'launch{rank}','ts':0.001,'dur':1,'args':{{'correlation':1}}"
        );
        let kernel = format!(
            "'ph':'X','cat':'kernel','name':'kernel{rank}','ts':2,'dur':1,'tid':7,'args':{{'correlation':1}}"
        );
        let members = format!(
            r#"],"baseTimeNanoseconds":{base},"distributedInfo":{{"rank":{rank}}},"host_name":"node{rank}"}}"#
        );
        document("", &[&launch, &kernel]).replace("]}", &members)
    };
    let clockless = document("", &["'ph':'X','name':'clockless','ts':5,'dur':1"]);
    let files = [clockless, rank(1, "1700000000000000000"), rank(0, "1700000004000000000")];
    let parsed_files = files
        .iter()
        .map(|file| tracewell_import::read("test", file.as_bytes(), Options::default()).unwrap());
    let trace = Trace::build(parsed_files.collect()).unwrap();

    let sources: Vec<_> = trace
        .processes
        .iter()
        .map(|process| (process.rank, process.host.as_deref(), process.clock_offset_ns.ns()))
        .collect();
    assert_eq!(
        sources,
        [
            (Some(0), Some("node0"), 0),
            (Some(1), Some("node1"), 0),
            (None, None, 1_700_000_000_000_000_001 - 5000)
        ]
    );
    assert_eq!(trace.processes.len(), 3);
    assert_eq!(
        (trace.name(SliceId::new(0)), trace.slices.ts[0].ns()),
        ("launch0", 1_700_000_004_000_000_001)
    );
    assert_eq!(flows(&trace), ["launch0 -> kernel0 launch", "launch1 -> kernel1 launch"]);
    assert_eq!(problems(&trace), ["note no_wall_clock x1"]);
}

#[test]
fn jax_kinds_follow_from_metadata_that_comes_last() {
    let events = [
        "'ph':'X','name':'train','ts':0,'dur':9,'args':{'step_num':'0'}",
        "'ph':'X','name':'fusion','ts':1,'dur':1,'args':{'correlation_id':'3'}",
        "'ph':'X','name':'fusion.1','ts':2,'dur':1,'pid':2,'args':{'correlation_id':'3'}",
        "'ph':'X','name':'MemcpyH2D','ts':3,'dur':1,'pid':2",
        "'ph':'X','name':'jit_step','ts':4,'dur':1,'pid':2,'tid':2",
        "'ph':'X','name':'all-reduce.2','ts':5,'dur':1,'pid':3",
        "'ph':'M','name':'process_name','args':{'name':'/host:CPU'}",
        "'ph':'M','name':'process_name','pid':2,'args':{'name':'/device:GPU:1'}",
        "'ph':'M','name':'thread_name','pid':2,'args':{'name':'Stream #14(Compute)'}",
        "'ph':'M','name':'thread_name','pid':2,'tid':2,'args':{'name':'XLA Modules'}",
        "'ph':'X','name':'copy-done.1','ts':8,'dur':1,'pid':3",
        "'ph':'M','name':'process_name','pid':3,'args':{'name':'/device:TPU:0'}",
        "'ph':'M','name':'thread_name','pid':3,'args':{'name':'XLA Ops'}",
    ];
    let jax = trace(&events);
    let expected = [
        "train step",
        "fusion api",
        "fusion.1 kernel 1 14",
        "MemcpyH2D copy 1 14",
        "jit_step annotation 1",
        "all-reduce.2 collective 0",
        "copy-done.1 copy 0",
    ];
    assert_eq!(kinds(&jax), expected);
    assert_eq!(flows(&jax), ["fusion -> fusion.1 launch"]);
    // The same arguments mean nothing in another producer's file.
    assert_eq!(kinds(&trace(&events[..3])), ["train host", "fusion host", "fusion.1 host"]);
}
