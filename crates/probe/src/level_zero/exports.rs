//! The exports through which the loader lets a layer change its function tables.

use super::layer;
use super::tables::{Function, with_tables};

macro_rules! hooked {
    ($($getter:ident { $($since:literal: $($function:ident)+;)* })*) => {
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $getter(version: u32, table: *mut usize) -> u32 {
                let hooks = [$($(layer::Hook {
                    since: $since,
                    function: Function::$function,
                    entry: super::entry::<{ Function::$function as usize }>,
                },)+)*];
                // SAFETY: the loader passes this table, as it is in that version.
                unsafe { layer::fill(concat!(stringify!($getter), "\0"), version, table, &hooks) }
            }
        )*
    };
}

macro_rules! untouched {
    ($($getter:ident)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $getter(version: u32, table: *mut usize) -> u32 {
            // SAFETY: the loader passes this table, as it is in that version.
            unsafe { layer::fill(concat!(stringify!($getter), "\0"), version, table, &[]) }
        }
    )*};
}

with_tables!(hooked);

// The Sysman and tools tables are not hooked, but `zeInit` fails if a layer does not export their
// getters.
untouched! {
    zerGetGlobalProcAddrTable zesGetDeviceExpProcAddrTable zesGetDeviceProcAddrTable
    zesGetDiagnosticsProcAddrTable zesGetDriverExpProcAddrTable zesGetDriverProcAddrTable
    zesGetEngineProcAddrTable zesGetFabricPortProcAddrTable zesGetFanProcAddrTable
    zesGetFirmwareExpProcAddrTable zesGetFirmwareProcAddrTable zesGetFrequencyProcAddrTable
    zesGetGlobalProcAddrTable zesGetLedProcAddrTable zesGetMemoryProcAddrTable
    zesGetOverclockProcAddrTable zesGetPerformanceFactorProcAddrTable zesGetPowerProcAddrTable
    zesGetPsuProcAddrTable zesGetRasExpProcAddrTable zesGetRasProcAddrTable
    zesGetSchedulerProcAddrTable zesGetStandbyProcAddrTable zesGetTemperatureProcAddrTable
    zesGetVFManagementExpProcAddrTable zesGetVFManagementProcAddrTable
    zetGetCommandListExpProcAddrTable zetGetCommandListProcAddrTable zetGetContextProcAddrTable
    zetGetDebugProcAddrTable zetGetDeviceExpProcAddrTable zetGetDeviceProcAddrTable
    zetGetKernelProcAddrTable zetGetMetricDecoderExpProcAddrTable zetGetMetricExpProcAddrTable
    zetGetMetricGroupExpProcAddrTable zetGetMetricGroupProcAddrTable zetGetMetricProcAddrTable
    zetGetMetricProgrammableExpProcAddrTable zetGetMetricQueryPoolProcAddrTable
    zetGetMetricQueryProcAddrTable zetGetMetricStreamerProcAddrTable
    zetGetMetricTracerExpProcAddrTable zetGetModuleProcAddrTable zetGetTracerExpProcAddrTable
}
