import java.io.File;
import java.util.Map;
import java.util.concurrent.Future;
import org.openjdk.jmc.common.IMCType;
import org.openjdk.jmc.common.item.IAttribute;
import org.openjdk.jmc.common.item.IItem;
import org.openjdk.jmc.common.item.IItemCollection;
import org.openjdk.jmc.common.item.IItemIterable;
import org.openjdk.jmc.common.unit.IQuantity;
import org.openjdk.jmc.common.unit.UnitLookup;
import org.openjdk.jmc.flightrecorder.JfrAttributes;
import org.openjdk.jmc.flightrecorder.JfrLoaderToolkit;
import org.openjdk.jmc.flightrecorder.jdk.JdkAttributes;
import org.openjdk.jmc.flightrecorder.rules.IResult;
import org.openjdk.jmc.flightrecorder.rules.IRule;
import org.openjdk.jmc.flightrecorder.rules.ResultToolkit;
import org.openjdk.jmc.flightrecorder.rules.RuleRegistry;
import org.openjdk.jmc.flightrecorder.rules.util.RulesToolkit;

/** Prints what Mission Control finds in a JFR file, in lines of fields with tabs between them. */
public class MissionControl {
    public static void main(String[] args) throws Exception {
        IItemCollection events = JfrLoaderToolkit.loadEvents(new File(args[0]));
        for (IItemIterable ofOneType : events) {
            for (IItem event : ofOneType) print(ofOneType, event);
        }
        Map<IRule, Future<IResult>> results = RulesToolkit.evaluateParallel(RuleRegistry.getRules(), events, null, 1);
        for (Future<IResult> future : results.values()) {
            IResult result = future.get();
            String text = ResultToolkit.populateMessage(result, result.getSummary() + " " + result.getExplanation(), false);
            System.out.println("rule\t" + result.getRule().getId() + "\t" + result.getSeverity() + "\t" + text.replace('\n', ' '));
        }
    }

    /** The type, the thread, the class, and the nanoseconds or bytes or else 1. */
    static void print(IItemIterable type, IItem event) {
        String name = type.getType().getIdentifier();
        IMCType about = null;
        long amount = 1;
        if (name.equals("jdk.JavaMonitorEnter")) {
            about = field(type, event, JdkAttributes.MONITOR_CLASS);
            amount = field(type, event, JfrAttributes.DURATION).clampedLongValueIn(UnitLookup.NANOSECOND);
        } else if (name.equals("jdk.ObjectAllocationSample")) {
            about = field(type, event, JdkAttributes.ALLOCATION_CLASS);
            IQuantity weight = field(type, event, JdkAttributes.SAMPLE_WEIGHT);
            amount = weight.clampedLongValueIn(UnitLookup.BYTE);
        } else if (!name.equals("jdk.ExecutionSample")) {
            return;
        }
        String thread = field(type, event, JfrAttributes.EVENT_THREAD).getThreadName();
        System.out.println(name + "\t" + thread + "\t" + (about == null ? "" : about.getFullName()) + "\t" + amount);
    }

    static <T> T field(IItemIterable type, IItem event, IAttribute<T> attribute) {
        return attribute.getAccessor(type.getType()).getMember(event);
    }
}
