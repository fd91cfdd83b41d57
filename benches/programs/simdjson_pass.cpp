// One single-threaded simdjson On-Demand pass over a mapped Chrome trace. It reads the phase,
// pid, tid, ts, dur and name of each event, and keeps only totals.
//
// Usage: simdjson_pass TRACE.json
// Prints {"totals": [[name, count, nanoseconds], ...], ...} for the complete events and instants.

#include <fcntl.h>
#include <simdjson.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <string_view>
#include <system_error>
#include <unordered_map>

namespace {

struct Total {
  int64_t count = 0;
  int64_t nanoseconds = 0;
};

struct Summary {
  // Names stay as the file escaped them and point into the mapping, so none is copied.
  std::unordered_map<std::string_view, Total> totals;
  double end_us = 0;
  uint64_t thread_checksum = 0;
};

// simdjson reads a little past its input, so the file is mapped over a larger blank region.
simdjson::padded_string_view map_file(const char* path) {
  struct stat status;
  int file = open(path, O_RDONLY);
  if (file < 0 || fstat(file, &status) < 0) {
    throw std::system_error(errno, std::generic_category(), path);
  }
  size_t size = status.st_size;
  size_t capacity = size + simdjson::SIMDJSON_PADDING;
  void* region = mmap(nullptr, capacity, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (region == MAP_FAILED ||
      mmap(region, size, PROT_READ, MAP_PRIVATE | MAP_FIXED | MAP_POPULATE, file, 0) == MAP_FAILED) {
    throw std::system_error(errno, std::generic_category(), path);
  }
  return simdjson::padded_string_view(static_cast<const char*>(region), size, capacity);
}

// A pid or tid. The few that are text count as 0.
uint64_t read_id(simdjson::ondemand::value value) {
  int64_t id;
  return value.get_int64().get(id) ? 0 : id;
}

void read_event(simdjson::ondemand::object event, Summary& summary) {
  char phase = 0;
  double ts = 0, dur = 0;
  std::string_view name;
  for (simdjson::ondemand::field field : event) {
    simdjson::ondemand::raw_json_string key = field.key();
    if (key.unsafe_is_equal("ph")) {
      phase = *field.value().get_raw_json_string().value().raw();
    } else if (key.unsafe_is_equal("ts")) {
      ts = field.value().get_double();
    } else if (key.unsafe_is_equal("dur")) {
      dur = field.value().get_double();
    } else if (key.unsafe_is_equal("name")) {
      name = field.value().raw_json_token();
    } else if (key.unsafe_is_equal("pid") || key.unsafe_is_equal("tid")) {
      summary.thread_checksum += read_id(field.value());
    }
  }
  if (phase != 'X' && phase != 'i') return;
  Total& total = summary.totals[name.substr(0, name.rfind('"') + 1)];
  total.count += 1;
  total.nanoseconds += std::llrint(dur * 1000);
  summary.end_us = std::max(summary.end_us, ts + dur);
}

void print(const Summary& summary) {
  std::printf("{\"end_us\": %f, \"thread_checksum\": %lu, \"totals\": [", summary.end_us,
              summary.thread_checksum);
  const char* separator = "";
  for (const auto& [name, total] : summary.totals) {
    std::printf("%s[%.*s, %ld, %ld]", separator, static_cast<int>(name.size()), name.data(),
                total.count, total.nanoseconds);
    separator = ",\n";
  }
  std::puts("]}");
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fputs("usage: simdjson_pass TRACE.json\n", stderr);
    return 2;
  }
  simdjson::ondemand::parser parser;
  simdjson::ondemand::document document = parser.iterate(map_file(argv[1]));
  Summary summary;
  for (simdjson::ondemand::object event : document["traceEvents"]) read_event(event, summary);
  print(summary);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
