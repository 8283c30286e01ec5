import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;
import java.nio.file.Path;

/** Posts a file with Java's default client, with and without a known length, and prints each answer on a line. */
class Post {
    public static void main(String[] arguments) throws Exception {
        var client = HttpClient.newHttpClient();
        var whole = BodyPublishers.ofFile(Path.of(arguments[1]));
        for (var body : new HttpRequest.BodyPublisher[] {whole, BodyPublishers.fromPublisher(whole)}) {
            var request = HttpRequest.newBuilder(URI.create(arguments[0])).POST(body).build();
            System.out.println(client.send(request, BodyHandlers.ofString()).body());
        }
    }
}
