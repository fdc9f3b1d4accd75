package simulator

import static java.nio.file.LinkOption.NOFOLLOW_LINKS
import static java.nio.file.StandardCopyOption.COPY_ATTRIBUTES
import static java.nio.file.StandardCopyOption.REPLACE_EXISTING

import hudson.AbortException
import java.nio.file.CopyOption
import java.nio.file.Files
import java.nio.file.Path

/** The steps that read, write and move a workspace's files. */
class FileSteps {
    private static final CopyOption[] FAITHFULLY = [NOFOLLOW_LINKS, COPY_ATTRIBUTES, REPLACE_EXISTING]

    static Object dir(Map step) {
        Context.within(directory: Context.current().resolve(step.path), step.body)
    }

    static void deleteDir(Map step) {
        delete(Context.current().directory)
    }

    static String readFile(Map step) {
        new String(Context.current().resolve(step.file).bytes, step.encoding ?: 'UTF-8')
    }

    static void writeFile(Map step) {
        File file = Context.current().resolve(step.file)
        file.parentFile.mkdirs()
        file.bytes = step.text.getBytes(step.encoding ?: 'UTF-8')
    }

    static boolean fileExists(Map step) {
        Context.current().resolve(step.file).exists()
    }

    static void stash(Map step) {
        File store = stashFolder(step.name)
        List<String> paths = scan(step.includes ?: '**', step.excludes, defaultExcludes: step.useDefaultExcludes)
        if (!paths && !step.allowEmpty) {
            throw new AbortException("No files included in stash ‘${step.name}’")
        }
        if (Run.current.stashes.containsKey(step.name)) {
            Run.current.log("Warning: overwriting stash ‘${step.name}’")
            delete(store)
        }
        copy(paths, Context.current().directory, store, FAITHFULLY)
        Run.current.stashes.put(step.name, paths)
        Run.current.log("Stashed ${paths.size()} file(s)")
    }

    static void unstash(Map step) {
        File store = stashFolder(step.name)
        List<String> paths = Run.current.stashes.get(step.name)
        if (paths == null) {
            throw new AbortException("No such saved stash ‘${step.name}’")
        }
        File directory = Context.current().directory
        for (path in paths) {
            for (File above = new File(directory, path).parentFile; above != directory; above = above.parentFile) {
                if (Files.isSymbolicLink(above.toPath())) {
                    throw new IOException("Cannot extract $path through the symbolic link $above")
                }
            }
        }
        copy(paths, store, directory, FAITHFULLY)
    }

    static void archiveArtifacts(Map step) {
        Run run = Run.current
        boolean healthy = run.result in [null, 'SUCCESS', 'UNSTABLE']
        if (step.onlyIfSuccessful && !healthy) {
            return
        }
        run.log('Archiving artifacts')
        List<String> paths = scan(step, step.artifacts, step.excludes)
        if (!paths && healthy && !step.allowEmptyArchive) {
            throw new AbortException(
                "No artifacts found that match the file pattern \"$step.artifacts\". Configuration error?")
        }
        copy(paths, Context.current().directory, new File(run.folder, 'archive'), REPLACE_EXISTING)
    }

    /** Only the form that copies the matches of a glob into a folder is simulated. */
    static void unarchive(Map step) {
        File archive = new File(Run.current.folder, 'archive')
        step.mapping.each { String pattern, String folder ->
            if (!pattern.contains('*')) {
                Run.refuse("unarchive: '$pattern' is no glob, and copying a single file is not simulated")
            }
            List<String> paths = new AntGlob([:], pattern, null).filesIn(archive)
            if (!paths) {
                throw new AbortException("No artifacts to unarchive in $pattern")
            }
            copy(paths, archive, Context.current().resolve(folder), REPLACE_EXISTING)
        }
    }

    static List<String> scan(Map options = [:], String includes, String excludes) {
        new AntGlob(options, includes, excludes).filesIn(Context.current().directory)
    }

    private static File stashFolder(String name) {
        if (!name.trim() || name.trim().endsWith('.') || name =~ '[\\p{Cc}?*/\\\\%!@#$^&|<>\\[\\]:;]') {
            Run.refuse("‘${name}’ is not allowed as the name of a stash")
        }
        new File(Run.current.folder, 'stashes/' + name)
    }

    private static void copy(List<String> paths, File from, File to, CopyOption... options) {
        for (path in paths) {
            File target = new File(to, path)
            target.parentFile.mkdirs()
            Files.copy(new File(from, path).toPath(), target.toPath(), options)
        }
    }

    /** Groovy's own deleteDir follows symbolic links, and is silent about what it cannot delete. */
    private static void delete(File file) {
        Path path = file.toPath()
        if (Files.isDirectory(path, NOFOLLOW_LINKS)) {
            file.setWritable(true)
            file.listFiles().each { delete(it) }
        }
        Files.deleteIfExists(path)
    }
}
