import java.lang.reflect.Field;
import org.apache.dolphinscheduler.StandaloneServer;
import org.apache.dolphinscheduler.common.utils.NetUtils;

/** Its master and worker call each other at the host's address, and no setting makes that loopback. */
public class OnLoopback {
    public static void main(String[] arguments) throws Exception {
        Field address = NetUtils.class.getDeclaredField("HOST_ADDRESS");
        address.setAccessible(true);
        address.set(null, "127.0.0.1");
        StandaloneServer.main(arguments);
    }
}
