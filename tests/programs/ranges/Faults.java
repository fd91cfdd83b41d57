// Starts NVTX within a JVM, which then takes segmentation faults as part of its ordinary work.
public class Faults {
  static int length(String text) {
    return text.length();
  }

  static int descend(int depth) {
    return descend(depth + 1) + 1;
  }

  public static void main(String[] words) {
    System.load(words[0]);
    int caught = 0;
    for (int i = 0; i < 100; i++) {
      try {
        length(null);
      } catch (NullPointerException expected) {
        caught++;
      }
    }
    try {
      descend(0);
    } catch (StackOverflowError expected) {
      caught++;
    }
    System.out.println(caught);
    System.exit(3);
  }
}
