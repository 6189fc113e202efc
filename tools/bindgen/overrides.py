"""Where the headers' annotations are missing or misleading. Keys are `owner.variable` patterns."""

from fnmatch import fnmatchcase
from typing import TypeVar

T = TypeVar("T")

# The variable that holds an array's length. None: it is no array.
LENGTHS: dict[str, str | None] = {
    "ze_module_desc_t.pInputModule": "inputSize",
    "zeDeviceGetRuntimeRequirements.pRequirements": "pSize",
    "zeEventQueryKernelTimestampsExt.pResults": None,
    "zeKernelGetBinaryExp.pKernelBinary": "pSize",
    "zeKernelGetName.pName": "pSize",
    "zeKernelGetSourceAttributes.pString": "pSize",
    "zeModuleBuildLogGetString.pBuildLog": "pSize",
    "zeModuleGetNativeBinary.pModuleNativeBinary": "pSize",
    "zesDriverEventListen*.pEvents": "count",
    "zesFirmwareGetConsoleLogs.pFirmwareLog": "pSize",
    "zetCommandListAppendMetricQueryEnd.phWaitEvents": "numWaitEvents",
    "zetDeviceCreateMetricGroupsFromMetricsExp.phMetrics": "metricCount",
    "zetDeviceGetConcurrentMetricGroupsExp.phMetricGroups": "metricGroupCount",
    "zetDeviceGetConcurrentMetricGroupsExp.pMetricGroupsCountPerConcurrentGroup": "pConcurrentGroupCount",
    "zetMetricCreateFromProgrammableExp*.pParameterValues": "parameterCount",
    "zetMetricDecoderGetDecodableMetricsExp.phMetrics": "pCount",
    "zetMetricGroupGetExportDataExp.pRawData": "rawDataSize",
    "zetMetricTracerDecodeExp.phMetrics": "metricsCount",
    "zetModuleGetDebugInfo.pDebugInfo": "pSize",
}

# Replaces the annotation. An array that is `in out` is given and returned, unless it is also `optional`.
# `nonnull`: the validation layer refuses a null array even in the call that only asks for its length.
TAGS = {
    "zeCommandListGetNextCommandIdWithKernelsExp.desc": "in",
    "zeEventQueryKernelTimestampsExt.pCount": "in out given",
    "zeEventQueryKernelTimestampsExt.pResults": "in optional",
    "zeKernelGetBinaryExp.pKernelBinary": "out optional",
    "zesDriverEventListen*.pEvents": "out",
    "zetCommandListAppendMetricQueryEnd.phWaitEvents": "in optional",
    "zetMetricDecoderGetDecodableMetricsExp.phMetrics": "out optional nonnull",
    "zetMetricProgrammableGetParamInfoExp.pParameterInfo": "out",
    "zetMetricProgrammableGetParamValueInfoExp.pValueInfo": "out",
    "zetMetricTracerDecodeExp.pRawData": "in",
}

# Replaces the type. `address`: memory that the device uses later, so it can't be a temporary.
# `value`: the bytes of a kernel argument, a constant or a pattern.
TYPES: dict[str, str | tuple[str, str] | tuple[str, int]] = {
    "*.pArguments": ("sequence", "value"),
    "*.pArgValue": "value",
    "*.pattern": "value",
    "*.pConstantValues": ("sequence", "value"),
    "*.pCountBuffer": "const address",
    "*.pLaunchArgumentsBuffer": "const address",
    "ze_event_counter_based_external_*_desc_t.*Address": "address",
    "ze_ipc_*_handle_t.data": ("bytes", 64),
    "zeCommandListAppendWriteGlobalTimestamp.dstptr": "address",
}

# The parameter that says how many bytes of an untyped pointer's memory are used.
BYTE_COUNTS = {
    "*.pArgValue": "argSize",
    "*.pattern": "pattern_size",
    "*.pRtasBuffer": "rtasBufferSizeBytes",
    "*.pScratchBuffer": "scratchBufferSizeBytes",
    "zeCommandListAppendMemory*.*ptr": "size",
    "zesFirmwareFlash.pImage": "size",
    "zetDebug*Memory.buffer": "size",
}

# Strings whose length can't be asked for: there is no way to, or asking would repeat the call's effect.
CAPACITIES = {
    "zesFirmwareGetSecurityVersionExp.pVersion": 4096,
    "zetMetricGroupAddMetricExp.pErrorString": 4096,
}

# Functions whose result is an answer, such as ZE_RESULT_NOT_READY, so they return it.
ANSWERING = (
    "zeCommandListIsGraphCaptureEnabledExt",
    "zeCommandQueueSynchronize",
    "zeEventQueryKernelTimestamp",
    "zeGraphIsEmptyExt",
    "zeRTASBuilderBuildEx?",
    "zeRTASParallelOperationJoinEx?",
    "ze*HostSynchronize",
    "ze*QueryStatus",
    "zesDriverEventListen*",
    "zetDebugReadEvent",
    "zetMetricTracerReadDataExp",
)

# Functions that only touch an object in host memory, so releasing the GIL would cost more than the call.
QUICK = (
    "ze*QueryStatus",
    "zeCommandList*Get*",
    "zeCommandListIs*",
    "zeCommandQueueGet*",
    "zeDriverGetApiVersion",
    "zeDriverGetDefaultContext",
    "zeEventGet*Scope",
    "zeEventPoolGet[CF]*",
    "zeKernelGet*",
    "zeKernelSet*",
    "zeKernelSuggest*",
    "zerTranslate*",
)


def find(table: dict[str, T], owner: str, variable: str, default: T) -> T:
    return next((value for key, value in table.items() if fnmatchcase(f"{owner}.{variable}", key)), default)


def listed(patterns: tuple[str, ...], name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
