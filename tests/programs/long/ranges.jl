# Calls NVTX, and then triggers the faults that Julia handles itself: safepoints and stack overflows.
# With a second argument it ends in one that is real.
const nvtx = ARGS[1]

descend(depth) = descend(depth + 1) + 1

for _ in 1:5
    ccall((:nvtxRangePushA, nvtx), Cint, (Cstring,), "round")
    Threads.@threads for _ in 1:4
        GC.gc(false)
    end
    try
        descend(0)
    catch error
        error isa StackOverflowError || rethrow()
    end
    ccall((:nvtxRangePop, nvtx), Cint, ())
end
println("survived")
length(ARGS) > 1 && ccall(:strlen, Csize_t, (Ptr{Cchar},), Ptr{Cchar}(16))
