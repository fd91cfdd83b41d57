//! The loader's function tables.
//!
//! Tables only grow. The number before a name is the minor API version from which every released
//! loader has that function in that slot.

use crate::name::Name;

macro_rules! define_functions {
    ($($getter:ident { $($since:literal: $($function:ident)+;)* })*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[allow(non_camel_case_types, clippy::enum_variant_names)]
        pub enum Function { $($($($function,)+)*)* }

        pub const FUNCTIONS: &[Function] = &[$($($(Function::$function,)+)*)*];
        pub static NAMES: [Name; FUNCTIONS.len()] =
            [$($($(Name::fixed(tracewell_journal::Category::Api, "level_zero", stringify!($function)),)+)*)*];
    };
}

/// Passes to a macro each table's getter and functions.
macro_rules! with_tables {
    ($apply:ident) => {
        $apply! {
            zeGetRTASBuilderProcAddrTable {
                13: zeRTASBuilderCreateExt zeRTASBuilderGetBuildPropertiesExt zeRTASBuilderBuildExt
                zeRTASBuilderCommandListAppendCopyExt zeRTASBuilderDestroyExt;
            }
            zeGetRTASBuilderExpProcAddrTable {
                7: zeRTASBuilderCreateExp zeRTASBuilderGetBuildPropertiesExp zeRTASBuilderBuildExp
                zeRTASBuilderDestroyExp;
            }
            zeGetRTASParallelOperationProcAddrTable {
                13: zeRTASParallelOperationCreateExt zeRTASParallelOperationGetPropertiesExt
                zeRTASParallelOperationJoinExt zeRTASParallelOperationDestroyExt;
            }
            zeGetRTASParallelOperationExpProcAddrTable {
                7: zeRTASParallelOperationCreateExp zeRTASParallelOperationGetPropertiesExp
                zeRTASParallelOperationJoinExp zeRTASParallelOperationDestroyExp;
            }
            zeGetGlobalProcAddrTable { 0: zeInit; 10: zeInitDrivers; }
            zeGetDriverProcAddrTable {
                0: zeDriverGet zeDriverGetApiVersion zeDriverGetProperties zeDriverGetIpcProperties
                zeDriverGetExtensionProperties; 1: zeDriverGetExtensionFunctionAddress;
                6: zeDriverGetLastErrorDescription; 13: zeDriverRTASFormatCompatibilityCheckExt;
            }
            zeGetDriverExpProcAddrTable { 7: zeDriverRTASFormatCompatibilityCheckExp; }
            zeGetDeviceProcAddrTable {
                0: zeDeviceGet zeDeviceGetSubDevices zeDeviceGetProperties
                zeDeviceGetComputeProperties zeDeviceGetModuleProperties
                zeDeviceGetCommandQueueGroupProperties zeDeviceGetMemoryProperties
                zeDeviceGetMemoryAccessProperties zeDeviceGetCacheProperties
                zeDeviceGetImageProperties zeDeviceGetExternalMemoryProperties
                zeDeviceGetP2PProperties zeDeviceCanAccessPeer zeDeviceGetStatus;
                1: zeDeviceGetGlobalTimestamps; 2: zeDeviceReserveCacheExt
                zeDeviceSetCacheAdviceExt; 3: zeDevicePciGetPropertiesExt; 7: zeDeviceGetRootDevice;
                12: zeDeviceImportExternalSemaphoreExt zeDeviceReleaseExternalSemaphoreExt;
                13: zeDeviceGetVectorWidthPropertiesExt; 14: zeDeviceSynchronize;
                15: zeDeviceGetAggregatedCopyOffloadIncrementValue;
                16: zeDeviceGetRuntimeRequirements zeDeviceGetRuntimeRequirementsKey
                zeDeviceValidateRuntimeRequirements; 17: zeDeviceGetCounterBasedEventMaxValue;
            }
            zeGetDeviceExpProcAddrTable { 4: zeDeviceGetFabricVertexExp; }
            zeGetContextProcAddrTable {
                0: zeContextCreate zeContextDestroy zeContextGetStatus zeContextSystemBarrier
                zeContextMakeMemoryResident zeContextEvictMemory zeContextMakeImageResident
                zeContextEvictImage; 1: zeContextCreateEx;
            }
            zeGetCommandQueueProcAddrTable {
                0: zeCommandQueueCreate zeCommandQueueDestroy zeCommandQueueExecuteCommandLists
                zeCommandQueueSynchronize; 9: zeCommandQueueGetOrdinal zeCommandQueueGetIndex;
                17: zeCommandQueueGetFlags zeCommandQueueGetMode zeCommandQueueGetPriority;
            }
            zeGetCommandListProcAddrTable {
                0: zeCommandListCreate zeCommandListCreateImmediate zeCommandListDestroy
                zeCommandListClose zeCommandListReset zeCommandListAppendWriteGlobalTimestamp
                zeCommandListAppendBarrier zeCommandListAppendMemoryRangesBarrier
                zeCommandListAppendMemoryCopy zeCommandListAppendMemoryFill
                zeCommandListAppendMemoryCopyRegion zeCommandListAppendMemoryCopyFromContext
                zeCommandListAppendImageCopy zeCommandListAppendImageCopyRegion
                zeCommandListAppendImageCopyToMemory zeCommandListAppendImageCopyFromMemory
                zeCommandListAppendMemoryPrefetch zeCommandListAppendMemAdvise
                zeCommandListAppendSignalEvent zeCommandListAppendWaitOnEvents
                zeCommandListAppendEventReset zeCommandListAppendQueryKernelTimestamps
                zeCommandListAppendLaunchKernel zeCommandListAppendLaunchCooperativeKernel
                zeCommandListAppendLaunchKernelIndirect
                zeCommandListAppendLaunchMultipleKernelsIndirect;
                3: zeCommandListAppendImageCopyToMemoryExt
                zeCommandListAppendImageCopyFromMemoryExt; 6: zeCommandListHostSynchronize;
                9: zeCommandListGetDeviceHandle zeCommandListGetContextHandle
                zeCommandListGetOrdinal zeCommandListImmediateGetIndex zeCommandListIsImmediate;
                12: zeCommandListAppendSignalExternalSemaphoreExt
                zeCommandListAppendWaitExternalSemaphoreExt;
                14: zeCommandListAppendLaunchKernelWithParameters
                zeCommandListAppendLaunchKernelWithArguments;
                16: zeCommandListAppendMemoryCopyWithParameters
                zeCommandListAppendMemoryFillWithParameters
                zeCommandListImmediateAppendCommandListsWithParameters; 17: zeCommandListGetFlags
                zeCommandListImmediateGetFlags zeCommandListImmediateGetMode
                zeCommandListImmediateGetPriority zeCommandListBeginGraphCaptureExt
                zeCommandListBeginCaptureIntoGraphExt zeCommandListIsGraphCaptureEnabledExt
                zeCommandListEndGraphCaptureExt zeCommandListGetGraphExt zeCommandListAppendGraphExt
                zeCommandListAppendHostFunction;
            }
            zeGetCommandListExpProcAddrTable {
                12: zeCommandListCreateCloneExp zeCommandListImmediateAppendCommandListsExp
                zeCommandListGetNextCommandIdExp zeCommandListUpdateMutableCommandsExp
                zeCommandListUpdateMutableCommandSignalEventExp
                zeCommandListUpdateMutableCommandWaitEventsExp
                zeCommandListGetNextCommandIdWithKernelsExp
                zeCommandListUpdateMutableCommandKernelsExp; 17: zeCommandListIsMutableExp;
            }
            zeGetImageProcAddrTable {
                0: zeImageGetProperties zeImageCreate zeImageDestroy;
                3: zeImageGetAllocPropertiesExt; 5: zeImageViewCreateExt;
            }
            zeGetImageExpProcAddrTable {
                2: zeImageGetMemoryPropertiesExp zeImageViewCreateExp; 9: zeImageGetDeviceOffsetExp;
            }
            zeGetMemProcAddrTable {
                0: zeMemAllocShared zeMemAllocDevice zeMemAllocHost zeMemFree
                zeMemGetAllocProperties zeMemGetAddressRange zeMemGetIpcHandle zeMemOpenIpcHandle
                zeMemCloseIpcHandle; 3: zeMemFreeExt; 6: zeMemPutIpcHandle;
                9: zeMemGetPitchFor2dImage; 15: zeMemGetIpcHandleWithProperties;
            }
            zeGetMemExpProcAddrTable {
                6: zeMemGetIpcHandleFromFileDescriptorExp zeMemGetFileDescriptorFromIpcHandleExp;
                7: zeMemSetAtomicAccessAttributeExp zeMemGetAtomicAccessAttributeExp;
            }
            zeGetFenceProcAddrTable {
                0: zeFenceCreate zeFenceDestroy zeFenceHostSynchronize zeFenceQueryStatus
                zeFenceReset;
            }
            zeGetEventPoolProcAddrTable {
                0: zeEventPoolCreate zeEventPoolDestroy zeEventPoolGetIpcHandle
                zeEventPoolOpenIpcHandle zeEventPoolCloseIpcHandle; 6: zeEventPoolPutIpcHandle;
                9: zeEventPoolGetContextHandle zeEventPoolGetFlags;
            }
            zeGetEventProcAddrTable {
                0: zeEventCreate zeEventDestroy zeEventHostSignal zeEventHostSynchronize
                zeEventQueryStatus zeEventHostReset zeEventQueryKernelTimestamp;
                6: zeEventQueryKernelTimestampsExt; 9: zeEventGetEventPool zeEventGetSignalScope
                zeEventGetWaitScope; 15: zeEventCounterBasedCreate zeEventCounterBasedGetIpcHandle
                zeEventCounterBasedOpenIpcHandle zeEventCounterBasedCloseIpcHandle
                zeEventCounterBasedGetDeviceAddress; 17: zeEventGetCounterBasedFlags;
            }
            zeGetEventExpProcAddrTable { 2: zeEventQueryTimestampsExp; }
            zeGetModuleProcAddrTable {
                0: zeModuleCreate zeModuleDestroy zeModuleDynamicLink zeModuleGetNativeBinary
                zeModuleGetGlobalPointer zeModuleGetKernelNames zeModuleGetProperties
                zeModuleGetFunctionPointer; 3: zeModuleInspectLinkageExt;
            }
            zeGetModuleBuildLogProcAddrTable {
                0: zeModuleBuildLogDestroy zeModuleBuildLogGetString;
            }
            zeGetKernelProcAddrTable {
                0: zeKernelCreate zeKernelDestroy zeKernelSetCacheConfig zeKernelSetGroupSize
                zeKernelSuggestGroupSize zeKernelSuggestMaxCooperativeGroupCount
                zeKernelSetArgumentValue zeKernelSetIndirectAccess zeKernelGetIndirectAccess
                zeKernelGetSourceAttributes zeKernelGetProperties zeKernelGetName;
            }
            zeGetKernelExpProcAddrTable {
                1: zeKernelSetGlobalOffsetExp; 2: zeKernelSchedulingHintExp;
                12: zeKernelGetBinaryExp; 14: zeKernelGetAllocationPropertiesExp;
            }
            zeGetSamplerProcAddrTable { 0: zeSamplerCreate zeSamplerDestroy; }
            zeGetPhysicalMemProcAddrTable {
                0: zePhysicalMemCreate zePhysicalMemDestroy; 15: zePhysicalMemGetProperties;
            }
            zeGetVirtualMemProcAddrTable {
                0: zeVirtualMemReserve zeVirtualMemFree zeVirtualMemQueryPageSize zeVirtualMemMap
                zeVirtualMemUnmap zeVirtualMemSetAccessAttribute zeVirtualMemGetAccessAttribute;
            }
            zeGetFabricVertexExpProcAddrTable {
                4: zeFabricVertexGetExp zeFabricVertexGetSubVerticesExp
                zeFabricVertexGetPropertiesExp zeFabricVertexGetDeviceExp;
            }
            zeGetFabricEdgeExpProcAddrTable {
                4: zeFabricEdgeGetExp zeFabricEdgeGetVerticesExp zeFabricEdgeGetPropertiesExp;
            }
            zeGetGraphProcAddrTable {
                17: zeGraphCreateExt zeGraphGetPrimaryCommandListExt
                zeGraphSetDestructionCallbackExt zeGraphInstantiateExt zeGraphIsEmptyExt
                zeGraphDumpContentsExt zeGraphDestroyExt;
            }
            zeGetExecutableGraphProcAddrTable {
                17: zeExecutableGraphGetSourceGraphExt zeExecutableGraphDestroyExt;
            }
        }
    };
}
pub(super) use with_tables;

with_tables!(define_functions);
