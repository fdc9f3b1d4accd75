package simulator

import groovy.transform.CompileStatic
import org.codehaus.groovy.ast.*
import org.codehaus.groovy.ast.expr.*
import org.codehaus.groovy.ast.stmt.*
import org.codehaus.groovy.control.SourceUnit

/** Holds the source as written to the part of Groovy that is known to survive Jenkins' CPS transform. */
@CompileStatic
class ConstructCheck extends ClassCodeVisitorSupport {
    private static final String INTERRUPTION = 'org.jenkinsci.plugins.workflow.steps.FlowInterruptedException'
    private static final List<String> IMPORTS = [
        INTERRUPTION, 'org.jenkinsci.plugins.pipeline.modeldefinition.Utils', 'hudson.AbortException',
        'org.jenkinsci.plugins.workflow.steps.SynchronousResumeNotSupportedException',
        'groovy.json.JsonOutput', 'groovy.transform.Field',
    ]
    private static final List<String> TYPES =
        'java.lang.Object String Map List int long boolean Closure Throwable'.tokenize()
    private static final List<String> CAUGHT = [
        'java.lang.Object', 'Exception', 'InterruptedException', 'FlowInterruptedException', INTERRUPTION,
        'AbortException', 'hudson.AbortException', 'IOException', 'NoSuchMethodError', 'Throwable',
        'SynchronousResumeNotSupportedException',
    ]
    private static final List<String> OPERATORS = '= += -= + - * / % << [ == != < <= > >= && || in ==~'.tokenize()

    final SourceUnit sourceUnit

    ConstructCheck(SourceUnit source) {
        sourceUnit = source
    }

    void check(ClassNode type) {
        ModuleNode module = sourceUnit.getAST()
        require(type.isScript(), type, 'a class')
        require(module.getPackage() == null, module.getPackage(), 'a package')
        for (ImportNode line : module.imports) {
            require(line.className in IMPORTS, line, 'the import of ' + line.className)
        }
        require(!module.starImports && !module.staticImports && !module.staticStarImports, type,
            'a static or wildcard import')
        visitImports(module)
        module.statementBlock.visit(this)
        for (MethodNode method : module.methods) {
            require(!method.isStatic(), method, 'a static method')
            require(method.isVoidMethod() || method.returnType.name in TYPES, method,
                'the type ' + method.returnType.name)
            checkParameters(method.parameters)
            visitMethod(method)
        }
    }

    void visitAnnotations(AnnotatedNode node) {
        for (AnnotationNode annotation : node.annotations) {
            String name = annotation.classNode.name
            require(name in ['Field', 'groovy.transform.Field'], annotation, 'the annotation @' + name)
        }
    }

    void visitBlockStatement(BlockStatement block) {
        limit(block.statements.size(), 250, block, 'statements in one block')
        super.visitBlockStatement(block)
    }

    void visitListExpression(ListExpression list) {
        limit(list.expressions.size(), 250, list, 'items in a list literal')
        super.visitListExpression(list)
    }

    void visitMapExpression(MapExpression map) {
        limit(map.mapEntryExpressions.size(), 125, map, 'entries in a map literal')
        super.visitMapExpression(map)
    }

    void visitConstantExpression(ConstantExpression constant) {
        if (constant.value instanceof String) {
            limit(classFileBytes((String) constant.value), 65535, constant, 'bytes in a string literal')
        }
    }

    void visitDeclarationExpression(DeclarationExpression declaration) {
        require(!declaration.isMultipleAssignmentDeclaration(), declaration, 'multiple assignment')
        checkType(declaration.variableExpression.originType, declaration)
        super.visitDeclarationExpression(declaration)
    }

    void visitBinaryExpression(BinaryExpression binary) {
        require(binary.operation.text in OPERATORS, binary, 'the operator ' + binary.operation.text)
        require(!(binary.leftExpression instanceof TupleExpression), binary, 'multiple assignment')
        super.visitBinaryExpression(binary)
    }

    void visitClosureExpression(ClosureExpression closure) {
        checkParameters(closure.parameters ?: Parameter.EMPTY_ARRAY)
        super.visitClosureExpression(closure)
    }

    void visitMethodCallExpression(MethodCallExpression call) {
        require(!call.safe && !call.spreadSafe, call, 'a call with ?. or *.')
        require(call.methodAsString != null, call, 'a computed method name')
        super.visitMethodCallExpression(call)
    }

    void visitPropertyExpression(PropertyExpression access) {
        require(!access.safe && !access.spreadSafe, access, 'a property with ?. or *.')
        require(access.propertyAsString != null, access, 'a computed property name')
        super.visitPropertyExpression(access)
    }

    void visitConstructorCallExpression(ConstructorCallExpression call) {
        require(call.type.name == 'Exception', call, 'new ' + call.type.name)
        super.visitConstructorCallExpression(call)
    }

    void visitForLoop(ForStatement loop) {
        checkType(loop.variableType, loop)
        super.visitForLoop(loop)
    }

    void visitCatchStatement(CatchStatement clause) {
        require(clause.exceptionType.name in CAUGHT, clause, 'catching ' + clause.exceptionType.name)
        super.visitCatchStatement(clause)
    }

    protected void visitStatement(Statement statement) {
        require(statement.statementLabel == null, statement, 'a statement label')
    }

    void visitSwitch(SwitchStatement node) { require(false, node, 'switch') }

    void visitAssertStatement(AssertStatement node) { require(false, node, 'assert') }

    void visitSynchronizedStatement(SynchronizedStatement node) { require(false, node, 'synchronized') }

    void visitGStringExpression(GStringExpression node) { require(false, node, 'string interpolation') }

    void visitRangeExpression(RangeExpression node) { require(false, node, 'a range') }

    void visitSpreadExpression(SpreadExpression node) { require(false, node, 'spreading') }

    void visitSpreadMapExpression(SpreadMapExpression node) { require(false, node, 'spreading') }

    void visitMethodPointerExpression(MethodPointerExpression node) { require(false, node, 'a method pointer') }

    void visitAttributeExpression(AttributeExpression node) { require(false, node, 'field access with .@') }

    void visitCastExpression(CastExpression node) { require(false, node, 'a cast') }

    void visitArrayExpression(ArrayExpression node) { require(false, node, 'an array') }

    void visitBitwiseNegationExpression(BitwiseNegationExpression node) { require(false, node, 'the operator ~') }

    private static void checkParameters(Parameter[] parameters) {
        for (Parameter parameter : parameters) {
            checkType(parameter.originType, parameter)
            require(!parameter.hasInitialExpression(), parameter, 'a default value for a parameter')
        }
    }

    private static void checkType(ClassNode type, ASTNode node) {
        require(type.name in TYPES, node, 'the type ' + type.toString(false))
    }

    /** A class file spends two bytes on NUL, and three on each half of a surrogate pair. */
    private static int classFileBytes(String text) {
        int bytes = 0
        for (int index = 0; index < text.length(); index++) {
            int unit = (int) text.charAt(index)
            bytes += unit > 0x7ff ? 3 : unit > 0x7f || unit == 0 ? 2 : 1
        }
        bytes
    }

    private static void limit(int count, int most, ASTNode node, String what) {
        if (count > most) {
            Run.refuse("$count $what: the limit is $most".toString(), node.lineNumber)
        }
    }

    private static void require(boolean allowed, ASTNode node, String construct) {
        if (!allowed) {
            Run.refuse(construct + ' is not allowed', node.lineNumber)
        }
    }
}
