"""The tables of an Nsight Systems export (schema 3.20) that hold a CUDA trace."""

# A column is an integer unless it says otherwise; `!` stands for NOT NULL.
_TABLES = {
    "StringIds": "id! value:TEXT!",
    "META_DATA_EXPORT": "name:TEXT! value:TEXT",
    "TARGET_INFO_SESSION_START_TIME": "utcEpochNs utcTime:TEXT localTime:TEXT",
    "TARGET_INFO_GPU": "vmId! id! name:TEXT busLocation:TEXT cuDevice",
    "TARGET_INFO_CUDA_DEVICE": "gpuId cudaId! pid!",
    "PROCESSES": "globalPid pid name:TEXT",
    "ThreadNames": "nameId! priority globalTid",
    "ENUM_CUDA_MEMCPY_OPER": "id! name:TEXT label:TEXT",
    "ENUM_CUDA_MEM_KIND": "id! name:TEXT label:TEXT",
    "CUPTI_ACTIVITY_KIND_RUNTIME": """
        start! end! eventClass! globalTid correlationId nameId! returnValue! callchainId""",
    "CUPTI_ACTIVITY_KIND_KERNEL": """
        start! end! deviceId! contextId! greenContextId streamId! correlationId globalPid
        demangledName! shortName! mangledName launchType cacheConfig registersPerThread!
        gridX! gridY! gridZ! blockX! blockY! blockZ! staticSharedMemory! dynamicSharedMemory!
        localMemoryPerThread! localMemoryTotal! gridId! sharedMemoryExecuted graphNodeId
        sharedMemoryLimitConfig""",
    "CUPTI_ACTIVITY_KIND_MEMCPY": """
        start! end! deviceId! contextId! greenContextId streamId! correlationId globalPid bytes!
        copyKind! deprecatedSrcId srcKind dstKind srcDeviceId srcContextId dstDeviceId dstContextId
        migrationCause graphNodeId virtualAddress copyCount""",
    "NVTX_EVENTS": """
        start! end eventType! rangeId category color text:TEXT globalTid endGlobalTid textId
        domainId uint64Value int64Value doubleValue:REAL uint32Value int32Value floatValue:REAL
        jsonTextId jsonText:TEXT binaryData:TEXT""",
}


def create(table: str) -> str:
    return f"CREATE TABLE {table} ({', '.join(map(_column, _TABLES[table].split()))})"


def insert(table: str) -> str:
    return f"INSERT INTO {table} VALUES ({', '.join('?' for _ in _TABLES[table].split())})"


def _column(short: str) -> str:
    name, _, kind = short.removesuffix("!").partition(":")
    required = " NOT NULL" if short.endswith("!") else ""
    key = " PRIMARY KEY" if name == "id" else ""
    return f"{name} {kind or 'INTEGER'}{required}{key}"
