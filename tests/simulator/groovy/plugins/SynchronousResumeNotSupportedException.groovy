package org.jenkinsci.plugins.workflow.steps

/** What a short step throws when the controller restarts during it. The simulator never restarts. */
class SynchronousResumeNotSupportedException extends Exception {}
