// Every form of NVTX range and mark, through NVIDIA's own headers. It prints the depths that it was given.
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static nvtxEventAttributes_t named(const char *text) {
  return (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                 .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                 .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                 .message.ascii = text};
}

static void *end_elsewhere(void *range) {
  nvtxRangeEnd(*(nvtxRangeId_t *)range);
  return NULL;
}

int main(void) {
  nvtxNameOsThreadA(getpid(), "leader");
  int outer = nvtxRangePushA("outer"), inner = nvtxRangePushW(L"größer");
  nvtxMarkA("narrow");
  nvtxMarkW(L"wide");
  nvtxMarkA(NULL);
  nvtxMarkA("bad \xff byte");

  // Each domain has its own stack, so this pop ends "größer".
  nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
  nvtxEventAttributes_t own = named(NULL);
  own.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  own.message.registered = nvtxDomainRegisterStringA(domain, "registered");
  own.category = 3;
  own.payloadType = NVTX_PAYLOAD_TYPE_INT32;
  own.payload.iValue = -7;
  int apart = nvtxDomainRangePushEx(domain, &own), popped = nvtxRangePop();
  nvtxMarkA("between");
  nvtxDomainRangePop(nvtxDomainCreateW(L"library"));
  nvtxRangePop();
  printf("[%d, %d, %d, %d, %d]\n", outer, inner, apart, popped, nvtxRangePop());

  nvtxEventAttributes_t moving = named("moving");
  nvtxRangeId_t range = nvtxRangeStartEx(&moving);
  pthread_t thread;
  pthread_create(&thread, NULL, end_elsewhere, &range);
  return pthread_join(thread, NULL);
}
