package simulator

import groovy.transform.CompileStatic

/** A step's output on its agent. Like Jenkins, this opens the file only when it has grown. */
@CompileStatic
class StepLog {
    final File file
    private long copied

    StepLog(File file) {
        this.file = file
    }

    void copyToConsole() {
        long length = file.length()
        if (length <= copied) {
            return
        }
        byte[] output = new byte[(int) (length - copied)]
        RandomAccessFile reader = new RandomAccessFile(file, 'r')
        try {
            reader.seek(copied)
            reader.readFully(output)
        } finally {
            reader.close()
        }
        copied = length
        Run.current.write(output)
    }
}
