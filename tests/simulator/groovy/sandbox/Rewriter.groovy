package simulator

import groovy.transform.CompileStatic
import org.codehaus.groovy.ast.*
import org.codehaus.groovy.ast.expr.*
import org.codehaus.groovy.ast.stmt.*
import org.codehaus.groovy.control.SourceUnit
import org.codehaus.groovy.syntax.Token
import org.codehaus.groovy.syntax.Types

/**
 * Routes every call, property and operator through `Sandbox`. A name that no receiver could allow is
 * refused here already, so that it is found in code that a build does not reach. It also adds the
 * safepoints at which the branches of a `parallel` take turns.
 */
@CompileStatic
class Rewriter extends ClassCodeExpressionTransformer {
    private static final ClassNode SANDBOX = ClassHelper.make(Sandbox)
    private static final int MOST_STAGES = 75
    // The CPS transform spends some 20 of a method's 65,535 bytes on each expression.
    private static final int MOST_EXPRESSIONS = 3000

    final SourceUnit sourceUnit
    private ClassNode script
    private int stages
    private int expressions

    Rewriter(SourceUnit source) {
        sourceUnit = source
    }

    void rewrite(ClassNode type) {
        script = type
        for (FieldNode field : type.fields) {
            measured(field.name) { field.initialValueExpression = transform(field.initialValueExpression) }
        }
        for (MethodNode method : type.methods) {
            if (!method.isStatic()) {
                measured(method.name) { method.code.visit(this) }
                method.code = afterSafepoint(method.code)
            }
        }
    }

    void measured(String name, Closure visit) {
        stages = expressions = 0
        visit.call()
        if (stages > MOST_STAGES || expressions > MOST_EXPRESSIONS) {
            Run.refuse(("Method too large: $name has $stages stages and $expressions expressions, " +
                "and the limits are $MOST_STAGES and $MOST_EXPRESSIONS").toString())
        }
    }

    void visitForLoop(ForStatement loop) {
        Expression source = loop.collectionExpression
        if (source instanceof ClosureListExpression) {
            // A copy would lose the scope of the loop's variable.
            List<Expression> parts = ((ClosureListExpression) source).expressions
            for (int index = 0; index < parts.size(); index++) {
                parts.set(index, transform(parts.get(index)))
            }
        } else {
            loop.collectionExpression = sandboxed(source, 'iterable', transform(source))
        }
        loop.loopBlock.visit(this)
        loop.loopBlock = afterSafepoint(loop.loopBlock)
    }

    void visitWhileLoop(WhileStatement loop) {
        super.visitWhileLoop(loop)
        loop.loopBlock = afterSafepoint(loop.loopBlock)
    }

    private static Statement afterSafepoint(Statement code) {
        Statement safepoint = new ExpressionStatement(sandboxed(code, 'safepoint'))
        if (code instanceof BlockStatement) {
            ((BlockStatement) code).statements.add(0, safepoint)
            return code
        }
        new BlockStatement([safepoint, code], new VariableScope())
    }

    Expression transform(Expression node) {
        if (node == null) {
            return null
        }
        expressions += node instanceof MapEntryExpression ? 0 : 1
        switch (node) {
            case ClosureExpression:
                ClosureExpression closure = (ClosureExpression) node
                closure.code.visit(this)
                closure.code = afterSafepoint(closure.code)
                return closure
            case MethodCallExpression:
                return call((MethodCallExpression) node)
            case ConstructorCallExpression:
                return sandboxed(node, 'newException', list(((ConstructorCallExpression) node).arguments))
            case BinaryExpression:
                return binary((BinaryExpression) node)
            case PropertyExpression:
                return access((PropertyExpression) node, 'readable')
            case VariableExpression:
                return variable((VariableExpression) node)
            case PostfixExpression:
                ((PostfixExpression) node).expression = target(((PostfixExpression) node).expression)
                return node
            case PrefixExpression:
                ((PrefixExpression) node).expression = target(((PrefixExpression) node).expression)
                return node
            default:
                return node.transformExpression(this)
        }
    }

    private Expression call(MethodCallExpression node) {
        String name = node.methodAsString
        Expression arguments = list(node.arguments)
        if (!node.implicitThis) {
            if (!Whitelist.hasMethodNamed(name)) {
                Run.refuse('Scripts not permitted to use method ' + name, node.lineNumber)
            }
            return sandboxed(node, 'method', transform(node.objectExpression), text(name), arguments)
        }
        if (node.objectExpression.text != 'this') {
            // Groovy has turned `body()` into `body.call()`.
            return sandboxed(node, 'method', transform(node.objectExpression), text(name), arguments)
        }
        if (script.getDeclaredMethods(name)) {
            return sandboxed(node, 'ownMethod', text(name), arguments)
        }
        Signatures.checkNames(name, argumentNames(name, node), node.lineNumber)
        stages += name == 'stage' ? 1 : 0
        sandboxed(node, 'step', text(name), arguments)
    }

    private static List<String> argumentNames(String step, MethodCallExpression node) {
        Expression first = ((TupleExpression) node.arguments).expressions[0]
        List<String> names = []
        if (first instanceof MapExpression && step != 'parallel') {
            for (MapEntryExpression entry : ((MapExpression) first).mapEntryExpressions) {
                if (entry.keyExpression instanceof ConstantExpression) {
                    names.add(entry.keyExpression.text)
                }
            }
        }
        names
    }

    private Expression binary(BinaryExpression node) {
        String operator = node.operation.text
        Expression left = node.leftExpression
        Expression right = transform(node.rightExpression)
        if (operator in ['+', '-', '*', '/', '%', '<<', 'in']) {
            return sandboxed(node, 'operator', transform(left), text(operator), right)
        }
        if (operator == '[') {
            return sandboxed(node, 'index', transform(left), right)
        }
        if (operator in ['+=', '-=']) {
            right = sandboxed(node, 'operator', transform(left), text(operator.substring(0, 1)), right)
            Token assign = Token.newSymbol(Types.ASSIGN, node.lineNumber, node.columnNumber)
            return new BinaryExpression(target(left), assign, right)
        }
        if (operator != '=') {
            node.leftExpression = transform(left)
        } else if (!(right instanceof EmptyExpression)) {
            node.leftExpression = node instanceof DeclarationExpression ? left : target(left)
            right = sandboxed(node, isBoolean(left) ? 'storedBoolean' : 'stored', right)
        }
        node.rightExpression = right
        node
    }

    private static boolean isBoolean(Expression node) {
        node instanceof VariableExpression && ((VariableExpression) node).originType == ClassHelper.boolean_TYPE
    }

    private Expression target(Expression node) {
        if (node instanceof PropertyExpression) {
            return access((PropertyExpression) node, 'writable')
        }
        if (node instanceof BinaryExpression) {
            BinaryExpression index = (BinaryExpression) node
            Expression receiver = sandboxed(node, 'indexWritable', transform(index.leftExpression))
            return new BinaryExpression(receiver, index.operation, transform(index.rightExpression))
        }
        if (!(node instanceof VariableExpression) || !isDeclared((VariableExpression) node)) {
            Run.refuse("assignment to the undeclared variable $node.text".toString(), node.lineNumber)
        }
        node
    }

    private Expression access(PropertyExpression node, String check) {
        Expression receiver = sandboxed(node, check, transform(node.objectExpression), text(node.propertyAsString))
        Expression checked = new PropertyExpression(receiver, node.propertyAsString)
        checked.sourcePosition = node
        checked
    }

    private Expression variable(VariableExpression node) {
        if (isDeclared(node)) {
            return node
        }
        if (!(node.name in Sandbox.GLOBALS)) {
            Run.refuse('No such property: ' + node.name, node.lineNumber)
        }
        sandboxed(node, 'global', text(node.name))
    }

    private boolean isDeclared(VariableExpression node) {
        Variable declaration = node.accessedVariable
        declaration instanceof VariableExpression || declaration instanceof Parameter ||
            script.getDeclaredField(node.name) != null
    }

    private Expression list(Expression arguments) {
        List<Expression> items = []
        for (Expression argument : ((TupleExpression) arguments).expressions) {
            items.add(transform(argument))
        }
        new ListExpression(items)
    }

    private static Expression text(String value) {
        new ConstantExpression(value)
    }

    private static Expression sandboxed(ASTNode original, String method, Expression... arguments) {
        Expression call = new StaticMethodCallExpression(SANDBOX, method, new ArgumentListExpression(arguments))
        call.sourcePosition = original
        call
    }
}
