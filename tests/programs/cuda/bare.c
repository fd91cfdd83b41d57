// What a launch costs under CUPTI alone: an injected library that takes the records of kernels
// and the runtime's callbacks, and does nothing with them.
#include <cupti.h>
#include <stdlib.h>

enum { SIZE = 1 << 20 };

static void lend(uint8_t **buffer, size_t *size, size_t *max_records) {
  *buffer = malloc(*size = SIZE);
  *max_records = 0;
}

static void take_back(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t filled) {
  free(buffer);
}

static void ignore(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {}

int InitializeInjection(void) {
  CUpti_SubscriberHandle subscriber;
  if (cuptiSubscribe(&subscriber, ignore, NULL) ||
      cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API) ||
      cuptiActivityRegisterCallbacks(lend, take_back) ||
      cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL))
    abort();
  return 1;
}
